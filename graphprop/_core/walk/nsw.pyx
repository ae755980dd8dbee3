"""Builds a navigable small world (Malkov et al., 2014) under any distance."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .layer cimport Layer
from ..points.space cimport Space
from ..threads cimport Task, run_all
from .walk cimport Walker, slot_of

cdef enum:
    QUERIES_AT_ONCE = 1024


cdef class Insertion(Task):
    """Links each new vertex, both ways, to the nearest of those already in."""

    cdef Walker walker
    cdef Layer layer
    cdef Py_ssize_t first, links, beam, end
    cdef const int32_t[::1] order
    cdef const int32_t[:, ::1] starts
    cdef int32_t[::1] arena, counts, room
    cdef int64_t[::1] row_starts

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef int32_t vertex = self.order[self.first + item], other
        cdef Py_ssize_t i
        self.walker.aim(item)
        self.walker.begin(self.beam, NULL, vertex)
        self.walker.visit(&self.starts[item, 0], self.starts.shape[1])
        self.walker.walk(self.layer)
        for i in range(min(self.links, self.walker.size)):
            other = slot_of(self.walker.beam[i])
            self.link(vertex, other)
            self.link(other, vertex)
        return 0

    cdef void link(self, int32_t source, int32_t target) noexcept nogil:
        cdef int32_t count = self.counts[source]
        if count == self.room[source]:  # degrees have no cap, so a full row moves to twice the room
            memcpy(&self.arena[self.end], &self.arena[self.row_starts[source]], 4 * count)
            self.row_starts[source], self.room[source] = self.end, max(2 * count, self.links)
            self.end += self.room[source]
        self.arena[self.row_starts[source] + count] = target
        self.counts[source] = count + 1


def build_nsw(Space space not None, Py_ssize_t links, Py_ssize_t beam, Py_ssize_t starts, rng):
    """Insert the points in random order; return the links as CSR (offsets, entries)."""
    cdef Insertion task = Insertion()
    cdef Py_ssize_t n = space.size
    task.links = links = max(min(links, n - 1), 1)
    task.beam, task.walker = max(beam, links), Walker(space)
    task.order = order = rng.permutation(n).astype(np.int32)
    # Degrees sum to 2 n links, and a row's moves take at most links + 4 times its degree.
    task.arena = arena = np.empty(9 * n * links, np.int32)
    task.row_starts = row_starts = np.zeros(n, np.int64)
    task.counts = counts = np.zeros(n, np.int32)
    task.room = np.zeros(n, np.int32)
    task.layer = Layer(n, arena, row_starts, counts)
    for first in range(1, n, QUERIES_AT_ONCE):
        positions = np.arange(first, min(first + QUERIES_AT_ONCE, n))
        task.first, task.walker.queries = first, space.as_queries(order[positions].astype(np.int64))
        task.starts = order[rng.integers(positions[:, None], size=(len(positions), max(starts, 1)))]
        run_all(task, len(positions), 1)
    return task.layer.to_csr()
