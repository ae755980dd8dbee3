"""Drives the scan of points that the core reads in place, in one pass for each batch of queries."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._core.points.space import Queries, Space
from .._core.scan.scan import Scan
from .._core.scan.tree import Tree
from .._core.typing import Array, Floats, Slots
from .._utils.progress import report
from ..graph.chunked_space import Nearest
from ..planning.costs import scan_nanoseconds
from ..planning.scan import plan_scan, tries_tree
from . import frame, trees

BATCH_BYTES = 96 * 2**20
FEWEST_IN_A_BATCH, MOST_IN_A_BATCH = 16, 8192
CHUNK_ROWS = 2**16
FIRST_CHUNK_ROWS = 2**11
READ_AHEAD_BYTES = 16 * 2**20

#: The sorted slots of each part's targets, and the rows of its queries.
Parts = list[tuple[Slots, Slots]]


class DirectScanner:
    """Finds queries' nearest points among `targets`: sorted slots, or None for all."""

    def __init__(self, space: Space, targets: Slots | None, n_threads: int) -> None:
        self.space, self.targets, self.n_threads = space, targets, n_threads
        self.size = space.size if targets is None else len(targets)
        self._basis: Array | None = None
        self._tree: Tree | None = None
        self._basis_sought = self._tree_sought = False
        self._tree_cost = 0.0

    def batches(self, count: int, k: int, most: int | None = None) -> Iterator[slice]:
        """Split `count` queries into batches that `nearest` can take within its memory."""
        fitting = max(self._most_in_a_batch(k), FEWEST_IN_A_BATCH)
        n_batches = -(-count // min(fitting, most or fitting))
        for batch in range(n_batches):
            yield slice(batch * count // n_batches, (batch + 1) * count // n_batches)

    def _most_in_a_batch(self, k: int) -> int:
        bytes_a_query = 24 * self.space.values_per_row + 16 * k * (self.n_threads + 8)
        return min(BATCH_BYTES // bytes_a_query, MOST_IN_A_BATCH)

    def nearest(
        self, queries: Queries, k: int, radii: Floats | None = None, *, total: int = 0
    ) -> tuple[Slots, Floats]:
        """Return each query's k nearest targets, strictly within its radius and not itself.

        `total` is the number of queries in all batches, which may repay building a tree.
        """
        if (tree := self.tree_for(queries, k, max(total, len(queries)))) is not None:
            return tree.nearest(queries, k, radii, self.n_threads)[:2]
        if self.size <= CHUNK_ROWS and self.space.dense and not self.space.on_disk:
            scan = self._start(queries, k, radii)  # one step, with no progress to report
            scan.feed(0, self.size)
            return scan.nearest()
        return next(self._scan(queries, k, radii, [self.size]))

    def nearest_in_parts(
        self, queries: Queries, k: int, radii: Floats | None, parts: Parts, *, sieve: bool
    ) -> Nearest:
        """Scan on one thread. The queries are in the order of `parts`, and keep to their own."""
        targets = [members for members, _ in parts]
        frame = (*self._frame, None) if sieve else None
        span, first, start = max(map(len, targets)), 0, 0
        scan = Scan(self.space, np.concatenate(targets), queries, k, radii, frame, 1, span)
        for members, rows in parts:
            scan.select(first, first := first + len(rows))
            if self.space.on_disk:
                self.space.will_read(members)
            scan.feed(start, start := start + len(members))
        return scan.nearest()

    def plan_for_all(self, k: int) -> tuple[Slots, float]:
        """Return the targets in the best order to query them all, and the nanoseconds for each."""
        if (tree := self.tree_for(None, k, self.size)) is not None:
            return tree.order, self._tree_cost
        return self._slots(np.arange(self.size)), scan_nanoseconds(self.space, self.size)

    def tree_for(self, queries: Queries | None, k: int, total: int) -> Tree | None:
        if not self._tree_sought and tries_tree(self.space, total, self.size):
            self._tree_sought = True
            self._tree, self._tree_cost = trees.tried_tree(self.space, self.targets, queries, k)
        return self._tree

    def nearest_so_far(
        self, queries: Queries, k: int, radii: Floats
    ) -> Iterator[tuple[int, Slots, Floats]]:
        """Like `nearest`, but yield the targets read and the result at growing intervals."""
        # The same intervals wherever the points are, so that one seed finds one witness.
        stops, stop = [], 0
        while stop < self.size:
            stops.append(stop := min(stop + FIRST_CHUNK_ROWS + stop // 2, self.size))
        for read, found in zip(stops, self._scan(queries, k, radii, stops), strict=True):
            yield read, *found

    def _scan(
        self, queries: Queries, k: int, radii: Floats | None, stops: list[int]
    ) -> Iterator[Nearest]:
        """Make one pass over the targets, and yield the result on reaching each stop."""
        scan = self._start(queries, k, radii)
        for start, stop in pairwise([0, *stops]):
            self._feed(scan, start, stop)
            yield scan.nearest()

    def _feed(self, scan: Scan, start: int, stop: int) -> None:
        space, step = self.space, CHUNK_ROWS
        if space.on_disk and space.dense:
            step = min(step, max(READ_AHEAD_BYTES // space.dense.points[0].nbytes, 1024))
        announced = start
        for first in range(start, stop, step):
            last = min(first + step, stop)
            if space.on_disk:  # the disk reads one step ahead of the scan
                ahead = min(last + step, stop)
                space.will_read(self._slots(np.arange(announced, ahead)))
                announced = ahead
            scan.feed(first, last)
            report("scanning", last, self.size)

    def _slots(self, positions: Slots) -> Slots:
        return positions if self.targets is None else self.targets[positions]

    def _sample(self, count: int) -> Array:
        """Return targets from all over, at unit length under cosine."""
        space = self.space.dense
        assert space
        positions = frame.spread(count, self.size)
        # An exact stride would see only a few kinds of row in data that repeats with a period.
        positions += np.random.default_rng(0).integers(
            self.size // len(positions), size=len(positions)
        )
        slots = self._slots(positions)
        if space.metric != "cosine" and space.points.dtype == np.float32:
            return space.vectors(slots)
        return np.asarray(self.space.as_queries(slots).vectors)

    @cached_property
    def _frame(self) -> tuple[Floats, float]:
        return frame.centre_and_scale(self._sample(frame.CENTRE_ROWS).astype(np.float64))

    def _start(self, queries: Queries, k: int, radii: Floats | None) -> Scan:
        space, route = self.space.dense, plan_scan(self.space, len(queries), self.size)
        if space is None or route == "plain":
            return Scan(self.space, self.targets, queries, k, radii, None, self.n_threads)
        basis = None
        if route == "projection":
            if not self._basis_sought:
                self._basis_sought = True
                reach = np.full(len(queries), np.inf) if radii is None else radii
                self._basis = frame.choose_basis(
                    self._sample(frame.BASIS_ROWS + frame.TRIAL_ROWS),
                    queries,
                    np.sqrt(2 * reach.clip(min=0)) if space.metric == "cosine" else reach,
                    self._frame,
                    self.n_threads,
                )
            basis = self._basis
        return Scan(space, self.targets, queries, k, radii, (*self._frame, basis), self.n_threads)
