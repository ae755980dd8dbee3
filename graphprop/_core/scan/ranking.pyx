"""Ranks given candidates by their exact distance, and compares ranked rows."""

import numpy as np

from graphprop.errors import InputError

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from ..heap cimport Neighbor, empty_heap, farther, fill_heap, offer
from ..kernels.simd cimport prefetch_row
from ..points.space cimport DenseSpace, Queries, Space
from ..threads cimport Task, run_all

cdef enum:
    BATCH = 64  # enough distances to repay a call, and to fetch points ahead
    AHEAD_BYTES = 8192  # of the next query's candidates, which must stay in the first cache


cdef class Ranking(Task):
    cdef Space space
    cdef DenseSpace dense
    cdef Queries queries
    cdef const int64_t[::1] offsets, candidates
    cdef int64_t[:, ::1] slots
    cdef double[:, ::1] distances, heaps

    cdef int run(self, Py_ssize_t query, int thread) except -1 nogil:
        cdef Neighbor* heap = <Neighbor*>&self.heaps[thread, 0]
        cdef Py_ssize_t k = self.slots.shape[1], start = self.offsets[query], count, i
        cdef double measured[BATCH]
        cdef Neighbor entry
        if self.dense is not None and query + 1 < self.queries.size:
            count = AHEAD_BYTES // (self.dense.row_bytes + 64)
            for i in range(self.offsets[query + 1],
                           min(self.offsets[query + 1] + count, self.offsets[query + 2])):
                prefetch_row(self.dense.row(self.candidates[i]), self.dense.row_bytes)
        fill_heap(heap, k, INFINITY)
        while start < self.offsets[query + 1]:
            count = min(<Py_ssize_t>BATCH, self.offsets[query + 1] - start)
            self.space.distances(self.queries, query, &self.candidates[start], count, measured)
            for i in range(count):
                entry = Neighbor(measured[i], self.candidates[start + i])
                if farther(heap[0], entry) and not holds(heap, k, entry.slot):
                    offer(heap, k, entry)
            start += count
        empty_heap(heap, k, &self.slots[query, 0], &self.distances[query, 0])
        return 0


cdef inline bint holds(const Neighbor* heap, Py_ssize_t k, int64_t slot) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(k):
        if heap[i].slot == slot:
            return True
    return False


def nearest_candidates(Space space not None, Queries queries not None, offsets, candidates,
                       Py_ssize_t k, int n_threads):
    """Return the slots and distances of each query's k nearest distinct candidates.

    Short rows end in -1 at an infinite distance.
    """
    cdef Ranking task = Ranking()
    if k < 1 or len(offsets) != queries.size + 1 or offsets.min() < 0 or (
        offsets.max() > len(candidates)
    ):
        raise InputError("need k of at least 1, and one row of candidates for each query")
    space.check(queries, candidates)
    if hasattr(space, "rank_in_chunks"):
        return space.rank_in_chunks(queries, offsets, candidates, k, n_threads)
    space.will_read(candidates)
    n_threads = max(n_threads, 1) if space.threaded else 1
    task.space, task.queries, task.offsets, task.candidates = space, queries, offsets, candidates
    task.dense = space.dense
    task.slots = slots = np.empty((queries.size, k), np.int64)
    task.distances = distances = np.empty((queries.size, k))
    task.heaps = np.empty((n_threads, 2 * k + 16))  # the gap keeps threads off one cache line
    run_all(task, queries.size, n_threads)
    return slots, distances


def outsiders(const int64_t[:, :] rows, const int64_t[:, :] slots, const double[:, :] distances):
    """Return the `slots`, and their distances, that the same row of `rows` lacks.

    They keep their order, and are padded with -1 and inf.
    """
    cdef Py_ssize_t count = slots.shape[0], width = slots.shape[1], row, i, found
    if not rows.shape[0] == count == distances.shape[0] or distances.shape[1] != width:
        raise InputError("need as many rows of each")
    cdef int64_t[:, ::1] lacking = np.full((count, width), -1, np.int64)
    cdef double[:, ::1] apart = np.full((count, width), np.inf)
    cdef int64_t[::1] table = np.empty(4 << int(rows.shape[1]).bit_length(), np.int64)
    cdef Py_ssize_t mask = table.shape[0] - 1  # under a quarter full, so few slots collide
    with nogil:
        for row in range(count):
            table[:] = -1
            for i in range(rows.shape[1]):
                table[place(&table[0], mask, rows[row, i])] = rows[row, i]
            found = 0
            for i in range(width):
                if table[place(&table[0], mask, slots[row, i])] != slots[row, i]:
                    lacking[row, found], apart[row, found] = slots[row, i], distances[row, i]
                    found += 1
    return np.asarray(lacking), np.asarray(apart)


cdef inline Py_ssize_t place(const int64_t* table, Py_ssize_t mask, int64_t slot) noexcept nogil:
    """Return where a hash table holds a slot, or else a free place, which holds padding."""
    cdef Py_ssize_t at = (<uint64_t>slot * 0x9E3779B97F4A7C15ULL >> 32) & mask  # Fibonacci hashing
    while table[at] != slot and table[at] != -1:
        at = (at + 1) & mask
    return at
