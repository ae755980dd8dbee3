"""Local witness search: each vertex walks from its own row, looking for closer points."""

from functools import partial

import numpy as np

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t

from .cut_walk cimport CodeWalker
from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from .layer cimport Layer, Row
from ..points.space cimport Queries, Space, address
from ..threads cimport Task, run_all
from .walk cimport SCORE_BATCH, WalkerPool, borrow_walkers, score_of, slot_of, to_distance


cdef class Refiner(Task):
    """Walks `layer`; on `codes` if given, whose squared distances may be off by the share `band`.

    `query_codes` are the same vertices coded as queries, and `offsets` what their codes leave out.
    """

    cdef Space space
    cdef Layer layer
    cdef object codes, live
    cdef const int8_t[:, ::1] query_codes
    cdef const float[::1] offsets
    cdef const uint8_t* live_flags
    cdef float band
    cdef list idle
    cdef WalkerPool pool
    cdef Queries queries
    cdef Py_ssize_t beam
    cdef int64_t[:, ::1] slots
    cdef double[:, ::1] distances, heaps

    def __init__(self, Space space not None, Layer layer not None, live, codes=None,
                 query_codes=None, offsets=None, float band=0):
        self.space, self.layer, self.idle, self.band = space, layer, [], band
        self.live = None if live is None else np.ascontiguousarray(live, bool)
        self.live_flags = <const uint8_t*>address(self.live)
        fits = layer.size == space.size and (live is None or self.live.shape == (space.size,))
        if codes is not None:
            self.codes, self.query_codes = np.ascontiguousarray(codes), query_codes
            self.offsets = offsets
            fits = fits and codes.shape == query_codes.shape and codes.dtype == np.int8 and (
                len(codes) == len(offsets) == space.size and codes.shape[1] % 32 == 0)
        if not fits:
            raise ValueError("the links and codes must fit the space")

    def nearest(self, Queries queries not None, Py_ssize_t k, Py_ssize_t beam, int n_threads):
        """Return the k nearest that a walk finds for each stored query, padded with -1."""
        if k < 1:
            raise ValueError("k must be positive")
        self.space.check(queries, queries.slots)
        n_threads = max(n_threads, 1) if self.space.threaded else 1
        self.queries, self.beam = queries, max(beam, k)
        self.slots = slots = np.empty((queries.size, k), np.int64)
        self.distances = distances = np.empty((queries.size, k))
        self.heaps = np.empty((n_threads, 2 * k + 16))
        make = partial(CodeWalker, self.space, self.codes)
        self.pool = borrow_walkers(self.idle, make, n_threads)
        for walker in self.pool.walkers:
            (<CodeWalker>walker).queries = queries
        run_all(self, queries.size, n_threads)
        self.pool.release()
        return slots, distances

    cdef int run(self, Py_ssize_t query, int thread) except -1 nogil:
        cdef Neighbor* heap = <Neighbor*>&self.heaps[thread, 0]
        cdef Py_ssize_t k = self.slots.shape[1]
        fill_heap(heap, k, INFINITY)
        self.search(<CodeWalker>self.pool.members[thread], query, heap, k)
        empty_heap(heap, k, &self.slots[query, 0], &self.distances[query, 0])
        return 0

    cdef int search(self, CodeWalker walker, Py_ssize_t query, Neighbor* heap,
                    Py_ssize_t k) except -1 nogil:
        cdef int32_t vertex = <int32_t>self.queries.stored[query]
        cdef Row row = self.layer.row(vertex)
        cdef int32_t slots[SCORE_BATCH]
        cdef uint32_t scores[SCORE_BATCH]
        cdef Py_ssize_t at = 0, stop, count, i
        cdef float radius
        walker.aim(query)
        walker.code = &self.query_codes[vertex, 0] if walker.codes else NULL
        walker.begin(self.beam + (4 * k if walker.codes else 0), self.live_flags, vertex)
        walker.reach = self.beam
        walker.visit(row.links, row.count)
        walker.walk(self.layer)
        stop = walker.size
        if walker.codes and stop > k and not self.live_flags:
            radius = score_of(walker.beam[k - 1])
            radius += self.band * (radius + self.offsets[vertex]) + 2 * sqrtf(radius) + 8
            while score_of(walker.beam[stop - 1]) > radius:
                stop -= 1
        walker.code = NULL
        while at < stop:
            count = min(<Py_ssize_t>SCORE_BATCH, stop - at)
            for i in range(count):
                slots[i], scores[i] = slot_of(walker.beam[at + i]), score_of(walker.beam[at + i])
            if walker.codes:
                walker.score(slots, count, scores)
            for i in range(count):
                if not self.live_flags or self.live_flags[slots[i]]:
                    offer(heap, k, Neighbor(to_distance(scores[i]) / walker.gain, slots[i]))
            at += count
        return 0
