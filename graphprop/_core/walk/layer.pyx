"""One layer of the links that a walk follows, viewed in the layout that its library keeps."""

import numpy as np

from graphprop.errors import InputError

from ..points.space cimport address

MAX_VERTICES = 2**31 - 1


cdef class Layer:
    """Links among `size` slots. Every link is checked here, so that walks need not.

    `links` is 2-D with a row for each vertex, or flat with row i starting at `starts[i]`. A row
    holds `counts[i]` links, or else `width`; a negative one ends it early. `members`, sorted,
    names the rows' vertices where not every slot has a row.
    """

    def __init__(self, Py_ssize_t size, links, starts=None, counts=None, members=None, width=0):
        if size > MAX_VERTICES:
            raise InputError(f"a walk takes at most {MAX_VERTICES:,} points, got {size:,}")
        if links.dtype == np.uint32:
            links = links.view(np.int32)
        if links.dtype != np.int32 or not links.flags.aligned or links.strides[links.ndim - 1] != 4:
            links = links.astype(np.int32, order="C")
        self.size, self.links = size, links
        self.starts = starts = None if starts is None else np.ascontiguousarray(starts, np.int64)
        self.counts = counts = None if counts is None else np.ascontiguousarray(counts, np.int32)
        self.members = None if members is None else np.ascontiguousarray(members, np.int32)
        self.n_rows = size if members is None else len(members)
        self.width = links.shape[1] if links.ndim == 2 else width
        self.stride = links.strides[0] // 4
        lengths = np.full(self.n_rows, self.width) if counts is None else counts
        if links.ndim == 2:
            fits = starts is None and len(links) == self.n_rows and (lengths <= self.width).all()
        else:
            fits = links.ndim == 1 and np.shape(starts) == lengths.shape and (
                (starts >= 0) & (starts <= len(links) - lengths.astype(np.int64))).all()
        if members is not None and len(members):
            fits = fits and 0 <= self.members.min() <= self.members.max() < size
        if not fits or lengths.shape != (self.n_rows,) or (lengths < 0).any():
            raise InputError("the graph's links are corrupt: their rows do not fit their array")
        self.data = <const int32_t*>address(links)
        self.start_of = <const int64_t*>address(starts)
        self.count_of = <const int32_t*>address(counts)
        self.member_list = <const int32_t*>address(self.members)
        check_links(self)

    @staticmethod
    def from_csr(offsets, entries):
        """View a CSR matrix's `indptr` and `indices`."""
        return Layer(len(offsets) - 1, entries, offsets[:len(offsets) - 1], np.diff(offsets))

    def __reduce__(self):
        return Layer, (self.size, self.links, self.starts, self.counts, self.members, self.width)

    def to_csr(self, slots=None):
        """Return a copy of the links as (offsets, entries), with a row for each slot, or all."""
        slots = np.arange(self.size) if slots is None else np.ascontiguousarray(slots, np.int64)
        cdef const int64_t[::1] asked = slots.clip(0, self.size - 1)
        cdef int64_t[::1] offsets = np.zeros(len(slots) + 1, np.int64)
        cdef int32_t[::1] entries
        cdef Py_ssize_t at, i
        cdef Row row
        with nogil:
            for at in range(asked.shape[0]):
                offsets[at + 1] = offsets[at] + used(self.row(asked[at]))
        entries = np.empty(offsets[asked.shape[0]], np.int32)
        with nogil:
            for at in range(asked.shape[0]):
                row = self.row(asked[at])
                for i in range(offsets[at + 1] - offsets[at]):
                    entries[offsets[at] + i] = row.links[i]
        return np.asarray(offsets), np.asarray(entries)


cdef int check_links(Layer layer) except -1:
    cdef Py_ssize_t i, j
    cdef int32_t highest = -1
    cdef Row row
    with nogil:
        for i in range(layer.n_rows):
            row = layer.stored_row(i)
            for j in range(row.count):
                highest = max(highest, row.links[j])
    if highest >= layer.size:
        raise InputError(f"the graph is corrupt: link {highest} is out of range")
    return 0
