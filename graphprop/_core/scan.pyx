"""The one exact scan: each probe's k nearest points, within a radius if one is known."""

import numpy as np

from graphprop.errors import InputError

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from .heap cimport Neighbor, empty_heap, fill_heap, offer
from .sieve cimport Block, Sieve
from .simd cimport GP_MOST_LEADERS, GP_PANEL, GP_TILE, round_up
from .space cimport DenseSpace, Probes, Space, address
from .sparse cimport SparseProbes, SparseSieve, SparseSpace
from .threads cimport Task, run_all

cdef enum:
    PLAIN_BLOCK_ROWS = 256
    FEW_TARGETS = 4096
    PANELS_A_SHARE = 32


cdef class Scan(Task):
    """Feed it the targets in any number of pieces, in increasing order.

    `targets` are sorted slots, or None for all. `radii` may be None too. A stored probe never
    finds itself. `frame`, for a dense space, is the (centre, scale, basis) of a `Sieve`; without
    it every distance is computed. A sparse space needs none.
    """

    cdef Space space
    cdef Probes probes
    cdef Sieve sieve
    cdef SparseSieve sparse_sieve
    cdef Py_ssize_t k, block_rows, n_blocks, n_panels, n_shares, n_targets, start, stop
    cdef int n_threads
    cdef object targets, buffer
    cdef const int64_t* target_slots
    cdef Neighbor* heaps
    cdef int64_t* block_slots
    cdef int* pairs

    def __init__(self, Space space not None, targets, Probes probes not None, Py_ssize_t k, radii,
                 frame, int n_threads):
        cdef Py_ssize_t probe, n_entries
        cdef int thread
        radii = None if radii is None else np.ascontiguousarray(radii, np.float64)
        if k < 1 or not (radii is None or radii.shape == (probes.size,)):
            raise InputError("need k of at least 1, and one radius for each probe")
        cdef const double* radius = <const double*>address(radii)
        self.targets = None if targets is None else np.ascontiguousarray(targets, np.int64)
        self.target_slots = <const int64_t*>address(self.targets)
        self.n_targets = space.size if targets is None else len(targets)
        space.check(probes, None)
        self.space, self.probes, self.k = space, probes, k
        self.n_threads = max(n_threads, 1) if space.threaded else 1
        self.block_rows = PLAIN_BLOCK_ROWS
        if frame is not None:
            # The more rows the first block has, the better a first radius it gives.
            wanted_rows = self.n_targets if not radius and self.n_targets <= FEW_TARGETS else 0
            self.sieve = Sieve(<DenseSpace?>space, probes, *frame, wanted_rows, self.n_threads)
            self.block_rows = self.sieve.block_rows
        elif isinstance(space, SparseSpace):
            self.sparse_sieve = SparseSieve(space, <SparseProbes?>probes, self.n_threads)
        # One allocation holds every thread's heaps, slots and pairs, and a heap for merging.
        n_entries = (self.n_threads * probes.size + 1) * k
        self.buffer = np.empty(2 * n_entries + self.n_threads * self.block_rows * (1 + GP_PANEL))
        self.heaps = <Neighbor*>address(self.buffer)
        self.block_slots = <int64_t*>(self.heaps + n_entries)
        self.pairs = <int*>(self.block_slots + self.n_threads * self.block_rows)
        for thread in range(self.n_threads):
            for probe in range(probes.size):
                fill_heap(self.heap(thread, probe), k, radius[probe] if radius else INFINITY)
                if frame is not None:
                    self.tighten(probe, thread, False)

    cdef inline Neighbor* heap(self, int thread, Py_ssize_t probe) noexcept nogil:
        return self.heaps + (thread * self.probes.size + probe) * self.k

    def feed(self, Py_ssize_t start, Py_ssize_t stop):
        """Compare every probe with the targets from position `start` up to `stop`."""
        if not 0 <= start <= stop <= self.n_targets:
            raise InputError(f"there are only {self.n_targets} targets")
        if self.targets is not None:
            self.space.check(self.probes, self.targets[start:stop])
        self.start, self.stop = start, stop
        self.n_blocks = round_up(stop - start, self.block_rows) // self.block_rows
        self.n_panels = round_up(self.probes.size, GP_PANEL) // GP_PANEL
        # Threads split the targets, unless those are too few for a thread's radii to settle.
        self.n_shares = 0
        if self.sieve is not None and self.n_threads > 1 and stop - start <= FEW_TARGETS:
            self.n_shares = self.n_panels // PANELS_A_SHARE // self.n_threads * self.n_threads
        terms = (stop - start) * (self.probes.size + 8.0) * (self.space.dim + 8)
        # Waking a thread can take longer than a small scan.
        run_all(self, self.n_shares or self.n_blocks, self.n_threads if terms > 4e6 else 1)

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t block
        if not self.n_shares:
            return self.run_block(item, 0, self.n_panels, thread)
        for block in range(self.n_blocks):
            self.run_block(block, item * self.n_panels // self.n_shares,
                           (item + 1) * self.n_panels // self.n_shares, thread)
        return 0

    cdef int run_block(self, Py_ssize_t block, Py_ssize_t first_panel, Py_ssize_t stop_panel,
                       int thread) except -1 nogil:
        cdef Py_ssize_t start = self.start + block * self.block_rows, panel, i
        cdef Py_ssize_t count = min(self.block_rows, self.stop - start)
        cdef int64_t* slots = self.block_slots + thread * self.block_rows
        for i in range(count):
            slots[i] = self.target_slots[start + i] if self.target_slots else start + i
        if self.sparse_sieve is not None:
            return self.sieve_sparse_block(slots, count, thread)
        if self.sieve is None:
            return self.measure_block(slots, count, thread)
        self.sieve.load(&self.sieve.blocks[thread], slots, count)
        for panel in range(first_panel, stop_panel):
            if self.heap(thread, panel * GP_PANEL)[0].distance == INFINITY:
                self.sieve_without_radii(slots, count, panel, thread)
            else:
                self.sieve_rows(slots, 0, count, panel, False, thread)
        return 0

    cdef int measure_block(self, const int64_t* slots, Py_ssize_t count,
                           int thread) except -1 nogil:
        cdef double measured[PLAIN_BLOCK_ROWS]
        cdef Py_ssize_t probe, i
        cdef Neighbor* heap
        for probe in range(self.probes.size):
            self.space.distances(self.probes, probe, slots, count, measured)
            heap = self.heap(thread, probe)
            for i in range(count):
                if measured[i] <= heap[0].distance and slots[i] != self.probes.stored[probe]:
                    offer(heap, self.k, Neighbor(measured[i], slots[i]))
        return 0

    cdef int sieve_sparse_block(self, const int64_t* slots, Py_ssize_t count,
                                int thread) except -1 nogil:
        cdef const double* bounds
        cdef Py_ssize_t probe, i
        for i in range(count):
            bounds = self.sparse_sieve.lower_bounds(slots[i], thread)
            for probe in range(self.probes.size):
                if not bounds[probe] > self.heap(thread, probe)[0].distance:
                    self.measure_pair(probe, slots[i], thread)
        return 0

    cdef inline int measure_pair(self, Py_ssize_t probe, int64_t slot, int thread) except -1 nogil:
        """Return whether the point is among the probe's nearest so far."""
        cdef Neighbor entry = Neighbor(0, slot)
        if slot == self.probes.stored[probe]:
            return False
        self.space.distances(self.probes, probe, &slot, 1, &entry.distance)
        return offer(self.heap(thread, probe), self.k, entry)

    cdef int sieve_without_radii(self, const int64_t* slots, Py_ssize_t count, Py_ssize_t panel,
                                 int thread) except -1 nogil:
        """Everything passes until there is a radius, so get a good one soon."""
        cdef int32_t leaders[GP_MOST_LEADERS * GP_PANEL]
        cdef Block* block = &self.sieve.blocks[thread]
        cdef Py_ssize_t first = panel * GP_PANEL, row = 0, step = GP_TILE, probe, rank
        cdef Py_ssize_t wanted = self.k + (self.probes.stored[first] >= 0)
        if wanted > min(count // GP_TILE, <Py_ssize_t>GP_MOST_LEADERS) or not self.sieve.panels:
            while row < count:
                self.sieve_rows(slots, row, min(step, count - row), panel, False, thread)
                row += step
                step = row
            return 0
        self.sieve.leaders(block, count, panel, wanted, leaders)
        for probe in range(first, min(first + GP_PANEL, self.probes.size)):
            for rank in range(wanted):
                row = leaders[rank * GP_PANEL + probe - first]
                if row >= 0:
                    self.measure_pair(probe, slots[row], thread)
            self.tighten(probe, thread, True)
        self.sieve_rows(slots, 0, count, panel, True, thread)
        for probe in range(first, min(first + GP_PANEL, self.probes.size)):
            self.tighten(probe, thread, False)
        return 0

    cdef inline void tighten(self, Py_ssize_t probe, int thread, bint led) noexcept nogil:
        """Leaders are measured out of turn, so after them even a tie at zero may win."""
        self.sieve.set_radius(&self.sieve.blocks[thread], probe,
                              self.heap(thread, probe)[0].distance + (DBL_MIN if led else 0))

    cdef int sieve_rows(self, const int64_t* slots, Py_ssize_t first, Py_ssize_t count,
                        Py_ssize_t panel, bint led, int thread) except -1 nogil:
        cdef Block* block = &self.sieve.blocks[thread]
        cdef int* pairs = self.pairs + thread * self.block_rows * GP_PANEL
        cdef Py_ssize_t i, row, probe
        for i in range(self.sieve.survivors(block, first, count, panel, led, pairs)):
            row, probe = pairs[i] // GP_PANEL, panel * GP_PANEL + pairs[i] % GP_PANEL
            if self.sieve.may_be_within(block, row, probe):
                if self.measure_pair(probe, slots[row], thread):
                    self.tighten(probe, thread, led)
        return 0

    def nearest(self):
        """Return the slots and distances found so far, nearest first, padded with -1 and inf."""
        cdef Py_ssize_t probe, i, k = self.k
        slots = np.empty((self.probes.size, k), np.int64)
        distances = np.empty((self.probes.size, k))
        cdef int64_t* slot = <int64_t*>address(slots)
        cdef double* distance = <double*>address(distances)
        cdef Neighbor* merged = self.heap(self.n_threads, 0)
        cdef int thread
        with nogil:
            for probe in range(self.probes.size):
                for i in range(k):
                    merged[i] = self.heap(0, probe)[i]
                for thread in range(1, self.n_threads):
                    for i in range(k):
                        offer(merged, k, self.heap(thread, probe)[i])
                empty_heap(merged, k, slot + probe * k, distance + probe * k)
        return slots, distances
