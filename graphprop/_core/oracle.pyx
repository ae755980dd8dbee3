"""The oracle: the neighbours that a graph claims, and the count of what it was asked."""

from itertools import chain

import numpy as np

from graphprop.errors import InputError

from libc.stdint cimport int32_t, uint32_t, uint64_t

from .points.space cimport address

from .points.paging import LARGE_BYTES, fetch_rows, is_mapped


cdef class Meter:
    """Counts one caller's reads, so that callers can share a graph."""

    @property
    def queries(self):
        return self.degrees + self.neighbors + self.points


def flatten_rows(rows):
    """Return a 2-D array or a list of rows as (offsets, entries), as in a CSR matrix."""
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        offsets = np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
        return offsets, np.ascontiguousarray(rows, np.int64).ravel()
    rows = list(rows)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return offsets, np.fromiter(chain.from_iterable(rows), np.int64, offsets[len(rows)])


cdef class Oracle:
    """The out-neighbours of the vertices 0 to `size` - 1. An entry of -1 is padding.

    A Python subclass defines `neighbors(vertices)`, which returns one row for each vertex.
    A Cython subclass overrides `degree` and `copy_row`, and runs without the GIL.
    """

    def __init__(self, Py_ssize_t size):
        self.size = size

    cdef Py_ssize_t degree(self, int64_t vertex) except -1 nogil:
        with gil:
            return len(self.neighbors(np.array([vertex]))[0])

    cdef int copy_row(self, int64_t vertex, int64_t* out) except -1 nogil:
        cdef Py_ssize_t degree = self.degree(vertex)
        if degree:
            with gil:
                np.asarray(<int64_t[:degree]>out)[:] = self.neighbors(np.array([vertex]))[0]
        return 0

    def read_degrees(self, vertices, Meter meter not None):
        """Return the length of each vertex's row, padding included."""
        cdef const int64_t[::1] asked = self._in_range(vertices, 0)
        cdef int64_t[::1] degrees = np.empty(asked.shape[0], np.int64)
        cdef Py_ssize_t i
        with nogil:
            for i in range(asked.shape[0]):
                degrees[i] = self.degree(asked[i])
        meter.degrees += asked.shape[0]
        return np.asarray(degrees)

    def read_neighbors(self, vertices, Meter meter not None):
        """Return the vertices' rows as (offsets, entries)."""
        cdef const int64_t[::1] asked = self._in_range(vertices, 0)
        cdef int64_t[::1] starts, out
        cdef Py_ssize_t i
        if hasattr(self, "neighbors"):
            offsets, entries = flatten_rows(self.neighbors(np.asarray(asked)))
            if len(offsets) != len(asked) + 1:
                raise InputError(f"asked for {len(asked)} rows, but got {len(offsets) - 1}")
        else:
            starts = offsets = np.zeros(len(asked) + 1, np.int64)
            np.cumsum(self.read_degrees(vertices, Meter()), out=offsets[1:])
            out = entries = np.empty(starts[asked.shape[0]], np.int64)
            with nogil:
                for i in range(asked.shape[0]):
                    self.copy_row(asked[i], &out[starts[i]])
        meter.neighbors += len(entries)
        return offsets, self._in_range(entries, -1)

    def survey(self):
        """Read every row; return how many have each length, a vertex itself not counted."""
        cdef int64_t[::1] row = np.zeros(1, np.int64), counts = np.zeros(1, np.int64)
        cdef Py_ssize_t vertex, degree, i
        cdef bint has_self, stray
        with nogil:
            for vertex in range(self.size):
                degree = self.degree(vertex)
                if degree >= row.shape[0]:
                    with gil:
                        row = np.empty(2 * degree, np.int64)
                        counts = np.pad(counts, (0, 2 * degree - len(counts)))
                self.copy_row(vertex, &row[0])
                has_self = stray = False
                for i in range(degree):
                    has_self |= row[i] == vertex
                    stray |= <uint64_t>row[i] + 1 > <uint64_t>self.size
                if stray:
                    with gil:
                        self._in_range(row[:degree], -1)
                counts[degree - has_self] += 1
        return np.trim_zeros(np.asarray(counts), "b")

    def _in_range(self, slots, lowest):
        slots = np.ascontiguousarray(slots, np.int64)
        if len(slots) and (slots.min() < lowest or slots.max() >= self.size):
            wrong = slots[(slots < lowest) | (slots >= self.size)][0]
            raise InputError(f"id {wrong} is out of range for a graph of {self.size} points")
        return slots


cdef class ArrayOracle(Oracle):
    """Rows viewed in place: an (n, width) array, or flat entries with n + 1 offsets."""

    def __init__(self, entries, offsets=None):
        if entries.dtype not in (np.int32, np.int64):
            entries = entries.astype(np.int64)
        if entries.strides[entries.ndim - 1] != entries.itemsize or not entries.flags.aligned:
            entries = entries.copy(order="C")
        if offsets is None:
            self.size, self.width = entries.shape
        else:
            offsets = np.ascontiguousarray(offsets, np.int64)
            if offsets[0] < 0 or offsets.max() > len(entries) or (np.diff(offsets) < 0).any():
                raise InputError("the graph's row offsets are corrupt")
            self.size = len(offsets) - 1
        self.entries, self.offsets = entries, offsets
        self.data, self.starts = <const char*>address(entries), <const int64_t*>address(offsets)
        self.stride, self.wide = entries.strides[0], entries.itemsize == 8

    @property
    def fixed_width(self):
        """Whether every row has the same length."""
        return self.offsets is None or not np.diff(self.offsets, 2).any()

    def read_neighbors(self, vertices, Meter meter not None):
        if self.offsets is None and self.entries.nbytes > LARGE_BYTES and is_mapped(self.entries):
            fetch_rows(self.entries, vertices)
        return Oracle.read_neighbors(self, vertices, meter)

    def survey(self):
        cdef Py_ssize_t vertex, i, with_self = 0
        cdef const int32_t* row
        cdef uint32_t has_self, stray = 0, size = self.size
        if self.starts or self.wide or not (self.width and 0 < self.size < 2**31):
            return Oracle.survey(self)
        with nogil:  # the usual table is read in place
            for vertex in range(self.size):
                row, has_self = <const int32_t*>(self.data + self.stride * vertex), 0
                for i in range(self.width):
                    has_self |= row[i] == <int32_t>vertex
                    stray |= <uint32_t>row[i] + <uint32_t>1 > size
                with_self += has_self
        if stray:
            return Oracle.survey(self)  # which names it
        counts = np.zeros(self.width + 1, np.int64)
        counts[self.width - 1:] = with_self, self.size - with_self
        return np.trim_zeros(counts, "b")

    def __reduce__(self):
        return ArrayOracle, (self.entries, self.offsets)

    cdef Py_ssize_t degree(self, int64_t vertex) except -1 nogil:
        return self.starts[vertex + 1] - self.starts[vertex] if self.starts else self.width

    cdef int copy_row(self, int64_t vertex, int64_t* out) except -1 nogil:
        cdef const char* row = self.data
        cdef Py_ssize_t i, degree = ArrayOracle.degree(self, vertex)
        row += self.stride * (self.starts[vertex] if self.starts else vertex)
        for i in range(degree):
            out[i] = (<const int64_t*>row)[i] if self.wide else (<const int32_t*>row)[i]
        return 0
