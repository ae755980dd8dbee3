"""Searches over layered links with a space's own distances: HNSW's descent, or random starts."""

from functools import partial

import numpy as np

from graphprop.errors import InputError

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .layer cimport Layer
from ..points.space cimport Queries, Space, address
from ..threads cimport Task, borrow, run_all
from .walk cimport UNLIMITED, WalkerPool, Walker, score_of, slot_of, to_distance


cdef inline uint64_t mix(uint64_t state) noexcept nogil:
    """One step of SplitMix64, whose constants these are."""
    state += 0x9E3779B97F4A7C15ULL
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL
    state = (state ^ (state >> 27)) * 0x94D049BB133111EBULL
    return state ^ (state >> 31)


cdef uint64_t fingerprint(Queries queries, Py_ssize_t query, uint64_t seed) noexcept nogil:
    cdef uint64_t word, total = 0
    cdef double value
    cdef Py_ssize_t i
    for i in range(queries.dim):
        value = queries.vector(query)[i] + 0.0  # no negative zero
        memcpy(&word, &value, 8)
        total += (word ^ (word >> 32)) * (2 * i + 0x9E3779B97F4A7C15ULL)
    return mix(mix(seed) ^ (total if queries.dim else <uint64_t>queries.stored[query]))


cdef class Searcher:
    """Searches `layers`, bottom first, from `entry`; with -1 for that, from random vertices.

    Slots that are not `live` are walked through, but never returned.
    """

    cdef readonly Space space
    cdef readonly tuple layers
    cdef readonly int32_t entry
    cdef object live
    cdef const uint8_t* live_flags
    cdef Py_ssize_t top
    cdef list idle

    def __init__(self, Space space not None, layers, int32_t entry, live):
        self.space, self.layers, self.entry, self.idle = space, tuple(layers), entry, []
        self.live = None if live is None else np.ascontiguousarray(live, np.uint8) != 0
        sizes = {(<Layer?>layer).size for layer in self.layers}
        if sizes != {space.size} or not -1 <= entry < space.size or not (
            live is None or self.live.shape == (space.size,)
        ):
            raise InputError("the graph is corrupt: its links do not fit its points")
        self.live_flags, self.top = <const uint8_t*>address(self.live), len(self.layers) - 1

    def search(self, Queries queries not None, Py_ssize_t k, Py_ssize_t beam, *,
               bint beam_counts_all=False, Py_ssize_t stop_layer=0, Py_ssize_t walks=1,
               Py_ssize_t starts=1, uint64_t seed=0, make_walker=None, bint top_up=False,
               int n_threads=1, list trail=None):
        """Return slots and distances of shape (queries, walks, k), padded with -1 and inf.

        As in hnswlib, the beam holds max(beam, k) live vertices; or, as in faiss, if
        `beam_counts_all`, `beam` vertices of any kind. Random starts derive from `seed` and the
        query alone. `make_walker` makes walkers of another kind. `top_up` never
        leaves a row short. `trail` receives the vertices that led the beam.
        """
        cdef Search task = Search.__new__(Search)
        cdef Py_ssize_t i
        if min(k, beam, walks, starts) < 1 or stop_layer < 0:
            raise InputError("k, the beam, and the numbers of walks and starts must be positive")
        self.space.check(queries, None)
        for i in range(queries.size):
            if queries.stored[i] >= self.space.size:
                raise InputError(f"slot {queries.stored[i]} is out of range")
        n_threads = max(min(n_threads, queries.size), 1) if self.space.threaded else 1
        task.searcher, task.queries, task.seed, task.starts = self, queries, seed, starts
        task.keep, task.reach = max(beam, k), beam if beam_counts_all else UNLIMITED
        task.stop_layer, task.top_up = stop_layer, top_up
        task.k, task.walks = k, walks
        slots = np.empty((queries.size, walks, k), np.int64)
        distances = np.empty((queries.size, walks, k))
        task.slots, task.distances = <int64_t*>address(slots), <double*>address(distances)
        idle = self.idle if make_walker is None else []
        task.pool = WalkerPool(idle, make_walker or partial(Walker, self.space), n_threads)
        for walker in task.pool.walkers:
            (<Walker>walker).queries, (<Walker>walker).trail = queries, trail
        run_all(task, queries.size, n_threads)
        task.pool.release()
        return slots, distances


cdef class Search(Task):
    cdef Searcher searcher
    cdef Queries queries
    cdef WalkerPool pool
    cdef Py_ssize_t k, walks, keep, reach, stop_layer, starts
    cdef uint64_t seed
    cdef bint top_up
    cdef int64_t* slots
    cdef double* distances

    cdef int run(self, Py_ssize_t query, int thread) except -1 nogil:
        cdef Py_ssize_t walk
        for walk in range(self.walks):
            self.walk(<Walker>borrow(self.pool.walkers, thread), query, walk)
        return 0

    cdef int walk(self, Walker walker, Py_ssize_t query, Py_ssize_t walk) except -1 nogil:
        cdef Py_ssize_t k = self.k, level = self.searcher.top, _
        cdef int32_t start = self.searcher.entry
        cdef uint64_t state = 0
        if start < 0:
            level, state = 0, fingerprint(self.queries, query, self.seed) ^ mix(walk)
        walker.aim(query)
        while True:
            if level > self.stop_layer:
                walker.begin(1, NULL, -1)
            else:
                walker.begin(self.keep, self.searcher.live_flags, -1)
                walker.reach = self.reach
            if self.searcher.entry >= 0:
                walker.visit(&start, 1)
            else:
                for _ in range(self.starts):
                    state = mix(state)
                    start = <int32_t>(state % <uint64_t>walker.space.size)
                    walker.visit(&start, 1)
            walker.walk(<Layer>borrow(self.searcher.layers, level))
            # A stopping layer that has too few live vertices hands on to the next.
            if level == 0 or (level <= self.stop_layer and walker.n_live >= k):
                break
            start = slot_of(walker.beam[0]) if walker.size else start
            level -= 1
        if self.top_up:
            walker.top_up(<Layer>borrow(self.searcher.layers, 0), k)
        cdef Py_ssize_t first = (query * self.walks + walk) * k
        read_beam(walker, k, self.slots + first, self.distances + first)
        return 0


cdef void read_beam(Walker walker, Py_ssize_t k, int64_t* slots, double* distances) noexcept nogil:
    cdef Py_ssize_t found = 0, i
    for i in range(walker.size):
        if found < k and (not walker.live or walker.live[slot_of(walker.beam[i])]):
            slots[found] = slot_of(walker.beam[i])
            distances[found] = to_distance(score_of(walker.beam[i])) / walker.gain
            found += 1
    for i in range(found, k):
        slots[i], distances[i] = -1, INFINITY
