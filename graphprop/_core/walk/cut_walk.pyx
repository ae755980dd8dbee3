"""The adaptive walk's two ideas: score by codes, and stop once the neighbourhood agrees."""

from .codes cimport code_tolerance
from ..kernels.simd cimport kernels
from ..points.space cimport Space, address
from .walk cimport score_of, slot_of

# Far from the cut, a walk gets this share of its reach, and the square of it of its beam.
cdef float LEAST_SHARE = 0.3, LEAST_THOROUGH_SHARE = 0.6


cdef class CodeWalker(Walker):
    """Scores by the squared distance from `code`; while that is NULL, by the space."""

    def __init__(self, Space space not None, codes):
        super().__init__(space)
        if codes is not None:
            self.buffers.append(codes)
            self.codes, self.width = <const int8_t*>address(codes), codes.shape[1]

    cdef int score(self, const int32_t* slots, Py_ssize_t count, uint32_t* out) except -1 nogil:
        if not self.code:
            return Walker.score(self, slots, count, out)
        self.coded_scores += count
        kernels().code_distances(self.code, self.codes, self.width, slots, count, out)
        return 0


cdef class CutWalker(CodeWalker):
    """Walks on for as long as a vertex of another class is near enough to change the vote."""

    cdef float tolerance(self, Entry entry, float share) noexcept nogil:
        return code_tolerance(<int32_t>score_of(entry), self.offset, share, self.width)

    cdef Py_ssize_t kth_rank(self) noexcept nogil:
        """Return the rank of the vertex that holds the k-th training row; the size if none does."""
        cdef Py_ssize_t rank, rows = 0
        cdef int32_t slot
        if not self.row_starts or (self.rule.k == 1 and not self.live):
            return min(self.rule.k - 1, self.size)
        for rank in range(self.size):
            slot = slot_of(self.beam[rank])
            rows += self.row_starts[slot + 1] - self.row_starts[slot]
            if rows >= self.rule.k:
                return rank
        return self.size

    cdef Py_ssize_t first_rival(self, Py_ssize_t start) noexcept nogil:
        """Return the first rank from `start` at which labels disagree; the size if none does."""
        cdef Py_ssize_t rank
        cdef int32_t slot, tag = MIXED
        if not self.tags:  # then no vertex can stand in for another
            return start
        for rank in range(start, self.size):
            slot = slot_of(self.beam[rank])
            if self.live and not self.live[slot]:
                continue
            if tag == MIXED:
                tag = self.tags[slot]
            if tag == MIXED or self.tags[slot] != tag:
                return rank
        return self.size

    cdef bint settled(self) noexcept nogil:
        cdef Py_ssize_t kth = self.kth_rank(), rival
        cdef float radius = 0, reach = 0
        cdef float share = LEAST_THOROUGH_SHARE if self.rule.thorough else LEAST_SHARE
        if kth >= self.size:
            return False
        if self.code:
            radius = <float><int32_t>score_of(self.beam[kth])
            reach = self.tolerance(self.beam[kth], self.rule.reach)
            self.limit = min(self.limit, <uint32_t>min(radius + reach + 1, <float>2e9))
        if self.cursor <= kth:
            return False
        rival = self.first_rival(0)
        if not self.code:
            share = 1 if rival < self.size else 0.5
            return self.cursor - kth > self.rule.beam * share * share
        if rival < self.size:
            share = min(max(1 - (<int32_t>score_of(self.beam[rival]) - radius) / reach, share), 1)
        return (self.cursor - kth > self.rule.beam * share * share
                or <int32_t>score_of(self.beam[self.cursor]) - radius > reach * share)

    cdef (Py_ssize_t, Py_ssize_t) contested(self) noexcept nogil:
        """Return the ranks that may swap with the k-th. All before them are among the nearest."""
        cdef Py_ssize_t kth = min(self.kth_rank(), self.size - 1), first = kth, stop = kth + 1
        cdef uint32_t radius = score_of(self.beam[kth]), slack = 0
        if self.code:
            slack = <uint32_t>min(self.tolerance(self.beam[kth], self.rule.band), <float>2e9)
        while stop < self.size and score_of(self.beam[stop]) - radius <= slack:
            stop += 1
        while first and (self.rule.weighted or radius - score_of(self.beam[first - 1]) <= slack):
            first -= 1
        return first, stop
