"""A walk on an HNSW graph as it would be if some of its vertices had never been inserted."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .layer cimport Layer, Row
from ..kernels.simd cimport GP_F64, kernels
from ..points.space cimport DenseSpace, Queries, allocate
from .walk cimport Entry, Walker, score_of, slot_of

cdef enum:
    # The links of four vertices at M=64, which is more than indexes have.
    MOST_LINKS = 512


cdef class HidingWalker(Walker):
    """Never visits a query's row of `hidden`, which is padded with -1.

    HNSW skips a link if a nearer one leads the same way, so a hidden vertex leaves a hole that
    would never have been there. With `bridges`, the walk also follows the links that were skipped.
    """

    cdef const int64_t[:, ::1] hidden
    cdef uint8_t* is_hidden
    cdef bint bridges
    cdef Walker measurer  # measures between stored points
    cdef const void* zeros

    def __init__(self, DenseSpace space not None, const int64_t[:, ::1] hidden, bint bridges):
        super().__init__(space)
        if np.max(hidden, initial=0) >= space.size:
            raise ValueError("a hidden slot is out of range")
        self.hidden, self.bridges = hidden, bridges
        self.is_hidden = <uint8_t*>allocate(self.buffers, space.size)
        self.zeros = allocate(self.buffers, 4 * space.dim)
        self.measurer = Walker(space)
        self.measurer.queries = Queries(np.zeros((1, space.dim)), [-1])

    cdef void mark(self, uint8_t* flags, uint8_t value) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.hidden.shape[1] if self.query < self.hidden.shape[0] else 0):
            if self.hidden[self.query, i] >= 0:
                flags[self.hidden[self.query, i]] = value

    cdef void aim(self, Py_ssize_t query) noexcept nogil:
        self.mark(self.is_hidden, False)
        Walker.aim(self, query)
        self.mark(self.is_hidden, True)

    cdef void begin(self, Py_ssize_t keep, const uint8_t* live, int64_t masked) noexcept nogil:
        Walker.begin(self, keep, live, masked)
        self.mark(self.visited, self.stamp)

    cdef int walk(self, Layer layer) except -1 nogil:
        cdef Py_ssize_t i
        cdef Row row
        # If the entry point is hidden, start from where the hidden vertices lead.
        for i in range(self.hidden.shape[1] if self.query < self.hidden.shape[0] else 0):
            if not self.size and self.hidden[self.query, i] >= 0:
                row = layer.row(<int32_t>self.hidden[self.query, i])
                self.visit(row.links, row.count)
        return Walker.walk(self, layer)

    cdef int expand(self, Layer layer, int32_t vertex) except -1 nogil:
        Walker.expand(self, layer, vertex)
        return self.bridge(layer, vertex) if self.bridges else 0

    cdef int bridge(self, Layer layer, int32_t vertex) except -1 nogil:
        """Follow the links that a vertex would have chosen in place of those to hidden ones."""
        cdef Row row = layer.row(vertex)
        cdef int32_t slots[MOST_LINKS]
        cdef Py_ssize_t n_own = 0, count = 0, i
        cdef uint32_t score
        for i in range(row.count):
            if row.links[i] < 0:
                break
            if self.is_hidden[row.links[i]]:
                if not count:
                    n_own = count = self.gather(row, vertex, slots, 0)
                count = self.gather(layer.row(row.links[i]), vertex, slots, count)
        for i in range(n_own, count):  # choosing is slow, and pointless if none could be kept
            if self.visited[slots[i]] != self.stamp:
                self.score(slots + i, 1, &score)
                if score < self.limit:
                    return self.choose(layer, vertex, slots, n_own, count)
        return 0

    cdef Py_ssize_t gather(self, Row row, int32_t vertex, int32_t* slots,
                           Py_ssize_t count) noexcept nogil:
        """Append a row's visible links that are not yet among `slots`, and return their count."""
        cdef Py_ssize_t i, j
        for i in range(row.count):
            if row.links[i] < 0 or count == MOST_LINKS:
                break
            j = 0
            while j < count and slots[j] != row.links[i]:
                j += 1
            if j == count and row.links[i] != vertex and not self.is_hidden[row.links[i]]:
                slots[count] = row.links[i]
                count += 1
        return count

    cdef int choose(self, Layer layer, int32_t vertex, int32_t* slots, Py_ssize_t n_own,
                    Py_ssize_t count) except -1 nogil:
        """Apply HNSW's rule to the slots after the vertex's own links, and visit those it keeps."""
        cdef Entry ranked[MOST_LINKS]
        cdef Py_ssize_t kept = 0, i
        cdef uint32_t score
        self.measure_from(vertex)
        for i in range(count):
            self.measurer.score(slots + i, 1, &score)
            ranked[i] = <Entry>score << 32 | <Entry>slots[i] << 1 | (i >= n_own)
        qsort(ranked, count, sizeof(Entry), compare_entries)
        for i in range(count):
            # A vertex chooses half of its row. The rest is room for those that choose it.
            if 2 * kept >= layer.width:
                break
            slots[kept] = slot_of(ranked[i])
            if not ranked[i] & 1:
                kept += 1
            elif not self.has_nearer(slots[kept], slots, kept, score_of(ranked[i])):
                self.visit(slots + kept, 1)
                kept += 1
        return 0

    cdef int has_nearer(self, int32_t vertex, const int32_t* slots, Py_ssize_t count,
                        uint32_t limit) except -1 nogil:
        cdef Py_ssize_t i
        cdef uint32_t score
        self.measure_from(vertex)
        for i in range(count):
            self.measurer.score(slots + i, 1, &score)
            if score < limit:
                return True
        return False

    cdef int measure_from(self, int32_t vertex) except -1 nogil:
        cdef double* vector = <double*>self.measurer.queries.vector(0)
        cdef const void* row = (<DenseSpace>self.space).row(vertex)
        cdef int type_code = (<DenseSpace>self.space).type_code
        cdef Py_ssize_t dim = self.space.dim, i
        if type_code == GP_F64:
            memcpy(vector, row, 8 * dim)
        else:
            kernels().shift[type_code](row, 1, self.zeros, dim, self.measurer.vector)
            for i in range(dim):
                vector[i] = self.measurer.vector[i]
        self.space.prepare(vector, 0)
        self.measurer.aim(0)
        return 0


cdef int compare_entries(const void* first, const void* second) noexcept nogil:
    return ((<Entry*>first)[0] > (<Entry*>second)[0]) - ((<Entry*>first)[0] < (<Entry*>second)[0])
