"""Puts off exact distances until the scan knows which of them it needs.

Most points that enter a query's k nearest are displaced later. Their codes bound each distance
from both sides, so the k-th least upper bound serves as the radius meanwhile.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY

from ..heap cimport fill_heap, offer
from ..points.space cimport allocate

cdef enum:
    BATCH = 16  # enough to fetch points ahead, and few enough for the radius to keep up
    # Places beyond 2 k. Embeddings fill about 200 with candidates that their codes cannot rule out.
    FEWEST_SPARE = 32
    MOST_SPARE = 256
    MOST_PLACES = 1 << 21  # 32 MB for all queries and threads


def make_shortlists(sieves, Queries queries, Py_ssize_t k, bint has_radii):
    """Return `Shortlists` for each thread's sieve, or None if they would take too much memory."""
    capacity = min(2 * k + MOST_SPARE, MOST_PLACES // max(queries.size * len(sieves), 1))
    if capacity < 2 * k + FEWEST_SPARE:
        return None
    return tuple([Shortlists(sieve, queries, k, capacity, has_radii) for sieve in sieves])


cdef class Shortlists:
    """One thread's unmeasured candidates for each query. A `closed` query takes no more."""

    def __init__(self, Sieve sieve not None, Queries queries not None, Py_ssize_t k,
                 Py_ssize_t capacity, bint has_radii):
        cdef Py_ssize_t size = queries.size
        self.sieve, self.queries, self.k, self.buffers = sieve, queries, k, []
        self.capacity, self.has_radii = capacity, has_radii
        self.candidates = <Candidate*>allocate(self.buffers,
                                               size * self.capacity * sizeof(Candidate))
        self.uppers = <Neighbor*>allocate(self.buffers, size * k * sizeof(Neighbor))
        self.sizes = <Py_ssize_t*>allocate(self.buffers, size * sizeof(Py_ssize_t))
        self.closed = <uint8_t*>allocate(self.buffers, size)
        fill_heap(self.uppers, size * k, INFINITY)

    cdef bint has_reach(self, Py_ssize_t query) noexcept nogil:
        return self.uppers[query * self.k].distance != INFINITY

    cdef int take(self, Py_ssize_t query, Candidate candidate, Neighbor* heap) except -1 nogil:
        """Return whether the candidate is dealt with; if not, the caller must test it now."""
        cdef Candidate* listed = self.candidates + query * self.capacity
        cdef Neighbor* uppers = self.uppers + query * self.k
        cdef Py_ssize_t i, kept = 0
        cdef double reach = self.sieve.reach[query]
        if candidate.interval.lower > reach or candidate.slot == self.queries.stored[query]:
            return True
        if self.closed[query] or candidate.interval.upper == INFINITY:
            return False
        # A given radius seldom shrinks much, so waiting would not spare a likely miss its test.
        if self.has_radii and candidate.interval.lower + candidate.interval.upper > 2 * reach:
            return False
        if candidate.interval.upper < reach:
            offer(uppers, self.k, Neighbor(candidate.interval.upper, candidate.slot))
            self.sieve.narrow(query, uppers[0].distance)
        listed[self.sizes[query]] = candidate
        self.sizes[query] += 1
        if self.sizes[query] < self.capacity:
            return True
        reach = self.reach(query, heap)
        for i in range(self.capacity):
            listed[kept] = listed[i]
            kept += listed[i].interval.lower <= reach
        self.sizes[query] = kept
        if kept > self.capacity * 3 // 4:
            # Where codes tell few candidates apart, float32 does it faster than float64 would.
            self.closed[query] = True
            self.settle(query, heap)
        return True

    cdef double reach(self, Py_ssize_t query, const Neighbor* heap) noexcept nogil:
        """Candidates are measured out of turn, so for them even a tie at zero may win."""
        return min(self.sieve.to_reach(query, heap[0].distance + DBL_MIN),
                   self.uppers[query * self.k].distance)

    cdef int settle(self, Py_ssize_t query, Neighbor* heap) except -1 nogil:
        """Measure the candidates that may enter the heap, likeliest first."""
        cdef Candidate* listed = self.candidates + query * self.capacity
        cdef Py_ssize_t size = self.sizes[query], count, at, i, turn
        cdef double likely = self.reach(query, heap), reach
        cdef int64_t slots[BATCH]
        cdef double measured[BATCH]
        for turn in range(2):
            at = 0
            while at < size:
                reach, count = self.reach(query, heap), 0
                while at < size and count < BATCH:
                    slots[count] = listed[at].slot
                    count += (listed[at].interval.lower <= reach) & (
                        (listed[at].interval.upper > likely) == turn)
                    at += 1
                self.sieve.frame.space.distances(self.queries, query, slots, count, measured)
                for i in range(count):
                    offer(heap, self.k, Neighbor(measured[i], slots[i]))
        self.sizes[query] = 0
        self.sieve.narrow(query, self.sieve.to_reach(query, heap[0].distance))
        return 0
