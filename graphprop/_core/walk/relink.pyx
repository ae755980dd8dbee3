"""Chooses links on codes, by the rule that HNSW and Vamana share: skip what a nearer link hides."""

from functools import partial

import numpy as np

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from .cut_walk cimport CodeWalker
from .layer cimport Layer, Row
from ..kernels.simd cimport round_up
from ..points.space cimport Space
from ..threads cimport Task, borrow, run_all
from .walk cimport WalkerPool, score_of, slot_of

cdef enum:
    MAX_CANDIDATES = 256
    VERTICES_AN_ITEM = 64
    BESIDE = 8  # neighbours in memory, on each side, from which a search also starts

# A link hides a candidate only if it is this much nearer to it, in squared distance.
cdef float LENIENCY = 1.2


cdef class Relinking(Task):
    cdef WalkerPool pool
    cdef Layer layer
    cdef Py_ssize_t beam
    cdef int32_t[:, ::1] out
    cdef uint8_t[::1] blind

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t first = item * VERTICES_AN_ITEM, vertex
        for vertex in range(first, min(first + VERTICES_AN_ITEM, self.out.shape[0])):
            self.gather(<CodeWalker>borrow(self.pool.walkers, thread), vertex)
            self.choose(<CodeWalker>borrow(self.pool.walkers, thread), vertex)
        return 0

    cdef int gather(self, CodeWalker walker, int32_t vertex) except -1 nogil:
        cdef Row row = self.layer.row(vertex)
        cdef int32_t beside[2 * BESIDE]
        cdef Py_ssize_t i
        walker.code = walker.codes + vertex * walker.width
        walker.begin(min(3 * self.beam or MAX_CANDIDATES, MAX_CANDIDATES), NULL, vertex)
        walker.visit(row.links, row.count)
        if self.beam:
            # Vertices near in memory are near in space, which bridges a graph's components.
            for i in range(2 * BESIDE):
                beside[i] = min(max(vertex + i - BESIDE, 0), self.out.shape[0] - 1)
            walker.visit(beside, 2 * BESIDE)
            walker.reach = self.beam
            walker.walk(self.layer)
        return 0

    cdef int choose(self, CodeWalker walker, int32_t vertex) except -1 nogil:
        cdef int32_t slots[MAX_CANDIDATES]
        cdef uint32_t distances[MAX_CANDIDATES]
        cdef uint32_t between[MAX_CANDIDATES + 4]
        cdef Py_ssize_t count = walker.size, degree = self.out.shape[1], chosen = 0, kept, i
        for i in range(count):
            slots[i], distances[i] = slot_of(walker.beam[i]), score_of(walker.beam[i])
        # Codes that differ by less than 1 a byte may differ by rounding alone.
        self.blind[vertex] = count > BESIDE and distances[BESIDE] < walker.width
        # Without a search, only as many links are dropped as must be.
        while count and chosen < degree and (self.beam or chosen + count > degree):
            self.out[vertex, chosen] = slots[0]
            chosen += 1
            walker.code = walker.codes + slots[0] * walker.width
            walker.score(slots + 1, count - 1, between)
            kept = 0
            for i in range(1, count):
                slots[kept], distances[kept] = slots[i], distances[i]
                kept += LENIENCY * between[i - 1] > distances[i]
            count = kept
        for i in range(min(count, degree - chosen)):
            self.out[vertex, chosen + i] = slots[i]
        return 0


def relink(Space space not None, const int8_t[:, ::1] codes, Layer layer not None,
           Py_ssize_t degree, Py_ssize_t beam, int n_threads):
    """Return up to `degree` links a vertex, from its own and those that a search of `beam` finds.

    Also returns which vertices lie among others that the codes cannot tell apart.
    """
    cdef Relinking task = Relinking()
    if not space.size == layer.size == codes.shape[0] or codes.shape[1] % 32 or beam < 0:
        raise ValueError("the codes and links must fit the space")
    task.layer, task.beam, n_threads = layer, beam, max(n_threads, 1)
    task.out = out = np.full((space.size, degree), -1, np.int32)
    task.blind = blind = np.zeros(space.size, np.uint8)
    task.pool = WalkerPool([], partial(CodeWalker, space, np.asarray(codes)), n_threads)
    run_all(task, round_up(space.size, VERTICES_AN_ITEM) // VERTICES_AN_ITEM, n_threads)
    return out, blind.view(bool)
