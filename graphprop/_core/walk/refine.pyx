"""Local witness search: each vertex walks from its own row, looking for closer points."""

from functools import partial

import numpy as np

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t

from .cut_walk cimport CodeWalker
from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from .layer cimport Layer, Row
from ..points.space cimport Probes, Space, address
from ..threads cimport Task, run_all
from .walk cimport SCORE_BATCH, Crew, hire, score_of, slot_of, to_distance


cdef class Refiner(Task):
    """Walks `layer`; on `codes` if given, whose squared distances may be off by the share `band`.

    `queries` are the same vertices coded as queries, and `offsets` what their codes leave out.
    """

    cdef Space space
    cdef Layer layer
    cdef object codes, live
    cdef const int8_t[:, ::1] queries
    cdef const float[::1] offsets
    cdef const uint8_t* live_flags
    cdef float band
    cdef list idle
    cdef Crew crew
    cdef Probes probes
    cdef Py_ssize_t beam
    cdef int64_t[:, ::1] slots
    cdef double[:, ::1] distances, heaps

    def __init__(self, Space space not None, Layer layer not None, live, codes=None, queries=None,
                 offsets=None, float band=0):
        self.space, self.layer, self.idle, self.band = space, layer, [], band
        self.live = None if live is None else np.ascontiguousarray(live, bool)
        self.live_flags = <const uint8_t*>address(self.live)
        fits = layer.size == space.size and (live is None or self.live.shape == (space.size,))
        if codes is not None:
            self.codes, self.queries, self.offsets = np.ascontiguousarray(codes), queries, offsets
            fits = fits and codes.shape == queries.shape and codes.dtype == np.int8 and (
                len(codes) == len(offsets) == space.size and codes.shape[1] % 32 == 0)
        if not fits:
            raise ValueError("the links and codes must fit the space")

    def nearest(self, Probes probes not None, Py_ssize_t k, Py_ssize_t beam, int n_threads):
        """Return the k nearest that a walk finds for each stored probe, padded with -1."""
        if k < 1:
            raise ValueError("k must be positive")
        self.space.check(probes, probes.slots)
        n_threads = max(n_threads, 1) if self.space.threaded else 1
        self.probes, self.beam = probes, max(beam, k)
        self.slots = slots = np.empty((probes.size, k), np.int64)
        self.distances = distances = np.empty((probes.size, k))
        self.heaps = np.empty((n_threads, 2 * k + 16))
        self.crew = hire(self.idle, partial(CodeWalker, self.space, self.codes), n_threads)
        for walker in self.crew.walkers:
            (<CodeWalker>walker).probes = probes
        run_all(self, probes.size, n_threads)
        self.crew.dismiss()
        return slots, distances

    cdef int run(self, Py_ssize_t probe, int thread) except -1 nogil:
        cdef Neighbor* heap = <Neighbor*>&self.heaps[thread, 0]
        cdef Py_ssize_t k = self.slots.shape[1]
        fill_heap(heap, k, INFINITY)
        self.search(<CodeWalker>self.crew.members[thread], probe, heap, k)
        empty_heap(heap, k, &self.slots[probe, 0], &self.distances[probe, 0])
        return 0

    cdef int search(self, CodeWalker walker, Py_ssize_t probe, Neighbor* heap,
                    Py_ssize_t k) except -1 nogil:
        cdef int32_t vertex = <int32_t>self.probes.stored[probe]
        cdef Row row = self.layer.row(vertex)
        cdef int32_t slots[SCORE_BATCH]
        cdef uint32_t scores[SCORE_BATCH]
        cdef Py_ssize_t at = 0, stop, count, i
        cdef float radius
        walker.aim(probe)
        walker.code = &self.queries[vertex, 0] if walker.codes else NULL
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
