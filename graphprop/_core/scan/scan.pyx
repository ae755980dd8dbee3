"""The one exact scan: each query's k nearest points, within a radius if one is known."""

import numpy as np

from graphprop.errors import InputError

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from .shortlist cimport Candidate, Shortlists
from .sieve cimport MOST_AHEAD, MOST_BLOCK_ROWS, Frame, PreparedPoints, QueryBatch, Sieve
from ..kernels.simd cimport GP_MOST_LEADERS, GP_TILE, GP_WIDEST_PANEL, round_up
from ..points.space cimport Queries, Space, address
from ..points.sparse cimport SparseQueries, SparseSieve, SparseSpace
from ..threads cimport Task, borrow, run_all

from .shortlist import make_shortlists

cdef enum:
    PLAIN_BLOCK_ROWS = 256  # they stay in the cache while each query reads them
    FEW_TARGETS = 4096  # two of the largest blocks
    QUERIES_A_SHARE = 512  # enough to repay preparing the points again for each share


cdef class Scan(Task):
    """Feed it the targets in any number of pieces, in increasing order.

    `targets` are sorted slots, or None for all. `radii` may be None too. A stored query never
    finds itself. `frame`, for a dense space, is the (centre, scale, basis) of a `Frame`; without
    it every distance is computed. A sparse space needs none. `span` is the most targets that any
    query will meet, if not all.
    """

    cdef Space space
    cdef Queries queries
    cdef tuple sieves, blocks  # a Sieve and PreparedPoints for each thread, if there is a frame
    cdef tuple shortlists  # for each thread, if the frame estimates distances
    cdef bint settling
    cdef SparseSieve sparse_sieve
    cdef Py_ssize_t k, block_rows, n_blocks, lanes, n_panels, n_shares, n_targets, start, stop
    cdef Py_ssize_t first_query, stop_query, first_panel
    cdef int n_threads
    cdef object targets, heap_buffer
    cdef const int64_t* target_slots
    cdef Neighbor* heaps  # k entries for each thread and query, and k more for merging

    def __init__(self, Space space not None, targets, Queries queries not None, Py_ssize_t k, radii,
                 frame, int n_threads, Py_ssize_t span=0):
        cdef Py_ssize_t query
        cdef int thread
        radii = None if radii is None else np.ascontiguousarray(radii, np.float64)
        if k < 1 or not (radii is None or radii.shape == (queries.size,)):
            raise InputError("need k of at least 1, and one radius for each query")
        cdef const double* radius = <const double*>address(radii)
        self.targets = None if targets is None else np.ascontiguousarray(targets, np.int64)
        self.target_slots = <const int64_t*>address(self.targets)
        self.n_targets = space.size if targets is None else len(targets)
        space.check(queries, None)
        self.space, self.queries, self.k, self.block_rows = space, queries, k, PLAIN_BLOCK_ROWS
        self.n_threads = max(n_threads, 1) if space.threaded else 1
        if frame is not None:
            # The more rows the first block has, the better a first radius it gives.
            span = span or self.n_targets
            wanted_rows = span if not radius and span <= FEW_TARGETS else 0
            frame = Frame(space, *frame)
            batch = QueryBatch(frame, queries)
            self.lanes = (<Frame>frame).lanes
            self.blocks = tuple([PreparedPoints(frame, wanted_rows) for _ in range(self.n_threads)])
            self.block_rows = (<PreparedPoints>self.blocks[0]).capacity
            self.sieves = tuple([Sieve(batch, self.block_rows) for _ in range(self.n_threads)])
            # A lone block's leaders leave no distances to spare.
            if (<Frame>frame).estimates and not 0 < wanted_rows <= self.block_rows:
                self.shortlists = make_shortlists(self.sieves, queries, k, radii is not None)
        elif isinstance(space, SparseSpace):
            self.sparse_sieve = SparseSieve(space, <SparseQueries?>queries, self.n_threads)
        n_entries = <object>k * (self.n_threads * queries.size + 1)  # a Python int cannot wrap
        self.heap_buffer = np.empty(n_entries * sizeof(Neighbor), np.uint8)
        self.heaps = <Neighbor*>address(self.heap_buffer)
        for thread in range(self.n_threads):
            for query in range(queries.size):
                fill_heap(self.heap(thread, query), k, radius[query] if radius else INFINITY)
                if frame is not None:
                    self.tighten(self.sieves[thread], query, thread, False)
        self.select(0, queries.size)

    cpdef int select(self, Py_ssize_t first, Py_ssize_t stop) except -1:
        """Let only the queries from `first` up to `stop` meet the targets that are fed next."""
        cdef Sieve sieve
        if not 0 <= first <= stop <= self.queries.size:
            raise InputError(f"there are only {self.queries.size} queries")
        self.first_query, self.stop_query = first, stop
        if self.sieves is not None:
            self.first_panel = first // self.lanes
            self.n_panels = round_up(stop, self.lanes) // self.lanes - self.first_panel
            self.n_panels *= first < stop
            for sieve in self.sieves:
                sieve.first_query, sieve.stop_query = first, stop
        return 0

    cdef inline Neighbor* heap(self, int thread, Py_ssize_t query) noexcept nogil:
        return self.heaps + (thread * self.queries.size + query) * self.k

    def feed(self, Py_ssize_t start, Py_ssize_t stop):
        """Compare the selected queries with the targets from position `start` up to `stop`."""
        if not 0 <= start <= stop <= self.n_targets:
            raise InputError(f"there are only {self.n_targets} targets")
        if self.targets is not None:
            self.space.check(self.queries, self.targets[start:stop])
        self.start, self.stop = start, stop
        self.n_blocks = round_up(stop - start, self.block_rows) // self.block_rows
        # Threads split the targets, unless those are too few for a thread's radii to settle.
        self.n_shares = 0
        if self.sieves is not None and self.n_threads > 1 and stop - start <= FEW_TARGETS:
            self.n_shares = self.n_panels * self.lanes // QUERIES_A_SHARE
            self.n_shares -= self.n_shares % self.n_threads
        # Waking a thread can take longer than 4e6 terms. A point and a pair each cost 8 more.
        terms = (stop - start) * (self.stop_query - self.first_query + 8.0) * (self.space.dim + 8)
        self.settling, n_threads = False, self.n_threads if terms > 4e6 else 1
        run_all(self, self.n_shares or self.n_blocks, n_threads)
        if self.shortlists is not None:
            self.settling = True
            run_all(self, self.n_panels, n_threads)

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t block
        if self.settling:
            return self.settle_panel(self.first_panel + item)
        if not self.n_shares:
            return self.run_block(item, 0, self.n_panels, thread)
        for block in range(self.n_blocks):
            self.run_block(block, item * self.n_panels // self.n_shares,
                           (item + 1) * self.n_panels // self.n_shares, thread)
        return 0

    cdef int settle_panel(self, Py_ssize_t panel) except -1 nogil:
        """Measure every thread's candidates into one heap, whose radius then spares the most."""
        cdef Py_ssize_t query
        cdef int thread
        for query in range(panel * self.lanes, min((panel + 1) * self.lanes, self.queries.size)):
            for thread in range(self.n_threads):
                (<Shortlists>borrow(self.shortlists, thread)).settle(query, self.heap(0, query))
        return 0

    cdef int run_block(self, Py_ssize_t block, Py_ssize_t first_panel, Py_ssize_t stop_panel,
                       int thread) except -1 nogil:
        cdef Py_ssize_t start = self.start + block * self.block_rows, i
        cdef Py_ssize_t count = min(self.block_rows, self.stop - start)
        cdef int64_t slots[MOST_BLOCK_ROWS + MOST_AHEAD]
        cdef Py_ssize_t listed = min(count + MOST_AHEAD, self.stop - start)
        for i in range(listed):
            slots[i] = self.target_slots[start + i] if self.target_slots else start + i
        if self.sparse_sieve is not None:
            return self.sieve_sparse_block(slots, count, thread)
        if self.sieves is None:
            return self.measure_block(slots, count, thread)
        (<PreparedPoints>borrow(self.blocks, thread)).load(slots, count, listed)
        for i in range(first_panel, stop_panel):
            self.sieve_panel(<Sieve>borrow(self.sieves, thread),
                             <PreparedPoints>borrow(self.blocks, thread), slots,
                             self.first_panel + i, thread)
        return 0

    cdef int measure_block(self, const int64_t* slots, Py_ssize_t count,
                           int thread) except -1 nogil:
        cdef double measured[PLAIN_BLOCK_ROWS]
        cdef Py_ssize_t query, i
        cdef Neighbor* heap
        for query in range(self.first_query, self.stop_query):
            self.space.distances(self.queries, query, slots, count, measured)
            heap = self.heap(thread, query)
            for i in range(count):
                if measured[i] <= heap[0].distance and slots[i] != self.queries.stored[query]:
                    offer(heap, self.k, Neighbor(measured[i], slots[i]))
        return 0

    cdef int sieve_sparse_block(self, const int64_t* slots, Py_ssize_t count,
                                int thread) except -1 nogil:
        cdef const double* bounds
        cdef Py_ssize_t query, i
        for i in range(count):
            bounds = self.sparse_sieve.lower_bounds(slots[i], thread)
            for query in range(self.first_query, self.stop_query):
                if not bounds[query] > self.heap(thread, query)[0].distance:
                    self.measure_pair(query, slots[i], thread)
        return 0

    cdef inline int measure_pair(self, Py_ssize_t query, int64_t slot, int thread) except -1 nogil:
        """Return whether the point is among the query's nearest so far."""
        cdef Neighbor entry = Neighbor(0, slot)
        if slot == self.queries.stored[query]:
            return False
        self.space.distances(self.queries, query, &slot, 1, &entry.distance)
        return offer(self.heap(thread, query), self.k, entry)

    cdef int sieve_panel(self, Sieve sieve, PreparedPoints points, const int64_t* slots,
                         Py_ssize_t panel, int thread) except -1 nogil:
        cdef int32_t leaders[GP_MOST_LEADERS * GP_WIDEST_PANEL]
        cdef Py_ssize_t first = max(panel * self.lanes, self.first_query)
        cdef Py_ssize_t stop = min((panel + 1) * self.lanes, self.stop_query)
        cdef Py_ssize_t count = points.size, row = 0, step, query, rank
        cdef Py_ssize_t wanted = self.k + (self.queries.stored[first] >= 0)
        cdef bint defers = self.shortlists is not None
        if self.heap(thread, first)[0].distance != INFINITY or (
            defers and (<Shortlists>borrow(self.shortlists, thread)).has_reach(first)
        ):
            return self.sieve_rows(sieve, points, slots, 0, count, panel, False, thread)
        # Everything passes until there is a radius, so get one from the block's best candidates,
        # its leaders. Failing that, or if distances are put off, take the rows in steps that
        # double.
        if wanted > min(count // GP_TILE, <Py_ssize_t>GP_MOST_LEADERS) or (
            defers or not sieve.batch.panels
        ):
            while row < count:
                step = min(max(row, <Py_ssize_t>GP_TILE), count - row)
                self.sieve_rows(sieve, points, slots, row, step, panel, False, thread)
                row += step
            return 0
        sieve.leaders(points, panel, wanted, leaders)
        for query in range(first, stop):
            for rank in range(wanted):
                row = leaders[(rank - panel) * self.lanes + query]
                if row >= 0:
                    self.measure_pair(query, slots[row], thread)
            self.tighten(sieve, query, thread, True)
        self.sieve_rows(sieve, points, slots, 0, count, panel, True, thread)
        for query in range(first, stop):
            self.tighten(sieve, query, thread, False)
        return 0

    cdef inline void tighten(self, Sieve sieve, Py_ssize_t query, int thread,
                             bint after_leaders) noexcept nogil:
        """Leaders are measured out of turn, so after them even a tie at zero may win."""
        cdef double radius = self.heap(thread, query)[0].distance + DBL_MIN * after_leaders
        sieve.narrow(query, sieve.to_reach(query, radius))

    cdef int sieve_rows(self, Sieve sieve, PreparedPoints points, const int64_t* slots,
                        Py_ssize_t first, Py_ssize_t count, Py_ssize_t panel, bint after_leaders,
                        int thread) except -1 nogil:
        cdef Py_ssize_t found = sieve.survivors(points, first, count, panel, after_leaders)
        cdef Py_ssize_t i, row, query
        if sieve.frame.estimates and not after_leaders:
            found = sieve.estimate(points, first, panel, found)
        for i in range(found):
            row = sieve.pairs[i] >> sieve.frame.lane_bits
            query = (panel - row) * self.lanes + sieve.pairs[i]
            if self.shortlists is not None and (<Shortlists>borrow(self.shortlists, thread)).take(
                query, Candidate(sieve.intervals[i], slots[row]), self.heap(thread, query)
            ):
                continue
            if sieve.may_be_within(points, row, query):
                if self.measure_pair(query, slots[row], thread):
                    self.tighten(sieve, query, thread, after_leaders)
        return 0

    def nearest(self):
        """Return the slots and distances found so far, nearest first, padded with -1 and inf."""
        cdef Py_ssize_t query, i, k = self.k
        slots = np.empty((self.queries.size, k), np.int64)
        distances = np.empty((self.queries.size, k))
        cdef int64_t* slot = <int64_t*>address(slots)
        cdef double* distance = <double*>address(distances)
        cdef Neighbor* merged = self.heap(self.n_threads, 0)
        cdef int thread
        with nogil:
            for query in range(self.queries.size):
                for i in range(k):
                    merged[i] = self.heap(0, query)[i]
                for thread in range(1, self.n_threads):
                    for i in range(k):
                        offer(merged, k, self.heap(thread, query)[i])
                empty_heap(merged, k, slot + query * k, distance + query * k)
        return slots, distances
