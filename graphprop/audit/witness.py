"""The search for a witness, within a budget of queries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.typing import Floats, Slots
from ..exact import Scanner
from .rows import Rows
from .source import QuerySource

# Random reads cost about this many times what the scan pays for a pair.
LOCAL_READ_COST = 40
LOCAL_QUERIES = 64


@dataclass(frozen=True)
class Witness:
    """Proof that a graph is not a k-NN graph, which anyone can check."""

    #: The id whose row is wrong; with `queries`, the query's row number.
    vertex: Any
    #: A point outside the row that is strictly closer than its k-th entry.
    #: None if the row has fewer than k entries, which is proof enough.
    closer: Any
    #: The distance from `vertex` to `closer`.
    closer_distance: float | None
    #: The row's k-th nearest entry; None, at an infinite distance, if it has fewer than k.
    neighbor: Any
    #: The distance from `vertex` to `neighbor`.
    neighbor_distance: float
    #: How many ids the search returned that its filter forbids, which is also proof enough.
    leaked: int = 0

    def __str__(self) -> str:
        if self.leaked:
            return (
                f"the search for {self.vertex!r} returned {self.leaked} ids that the filter forbids"
            )
        if self.neighbor is None:
            return f"row {self.vertex!r} has too few neighbours"
        digits = 4
        while f"{self.closer_distance:.{digits}g}" == f"{self.neighbor_distance:.{digits}g}":
            digits += 1
        return (
            f"row {self.vertex!r} misses its neighbour {self.closer!r} "
            f"(distance {self.closer_distance:.{digits}g}) and lists {self.neighbor!r} "
            f"({self.neighbor_distance:.{digits}g}) instead"
        )


class WitnessSearch:
    """Checks rows against targets. `cut_short` records whether the budget left any out."""

    def __init__(
        self, source: QuerySource, max_queries: int | None, rng: np.random.Generator
    ) -> None:
        self.source, self.rng = source, rng
        self.budget = np.inf if max_queries is None else max_queries
        self.cut_short = False
        self.checked = 0

    @property
    def left(self) -> float:
        return self.budget - self.source.meter.queries

    def run(
        self,
        sample: Slots,
        targets: Slots | None = None,
        *,
        max_degree: float = np.inf,
        local_first: bool = False,
    ) -> Witness | None:
        """Return the first witness found among the targets (sorted slots; None for all)."""
        source = self.source
        n_targets = len(source.graph) if targets is None else len(targets)
        sample, cost = self._affordable(sample, n_targets, max_degree)
        if not len(sample):
            return None
        if cost + n_targets > self.left:
            self.cut_short, n_targets = True, int(self.left - cost)
            pool = len(source.graph) if targets is None else len(targets)
            picked = np.sort(self.rng.choice(pool, n_targets, replace=False))
            targets = source.graph.slots_at(picked) if targets is None else targets[picked]
        spare = self.left - cost - n_targets
        scanner = source.scanner
        if targets is not None:
            scanner = Scanner(source.space, targets, source.n_threads)

        targets_read = 0  # a target counts as one query, however many batches it meets
        for batch in scanner.batches(len(sample), source.k):
            rows, in_batch = source.rows(sample[batch]), sample[batch]
            self.checked += len(in_batch)
            if rows.leaked is not None and rows.leaked.any():
                row = rows.leaked.argmax()
                name, leaked = source.name(in_batch[row]), int(rows.leaked[row])
                return Witness(name, None, None, None, np.inf, leaked)
            if (short := np.flatnonzero(rows.slots[:, -1] < 0)).size:
                return Witness(source.name(in_batch[short[0]]), None, None, None, np.inf)
            if local_first and not batch.start and (found := self._local(in_batch, rows, spare)):
                return found
            compared = 0
            progress = scanner.nearest_so_far(rows.queries, source.k, source.judge.radii(rows))
            for read, slots, distances in progress:
                source.meter.points += max(read - targets_read, 0)
                source.meter.distances += (read - compared) * len(in_batch)
                targets_read, compared = max(read, targets_read), read
                if found := self._first_witness(in_batch, rows, slots, distances):
                    return found
        return None

    def _affordable(self, sample: Slots, n_targets: int, max_degree: float) -> tuple[Slots, int]:
        """Return the queries whose rows can be read, and the most that this will cost."""
        source, wanted = self.source, len(sample)
        share = self.left
        if wanted * (2 + 2 * source.k) + n_targets > share:
            # Pairs find witnesses, and an even split of the budget makes the most pairs.
            share -= min(n_targets, share // 2)
            sample = sample[: int(share // (2 + 2 * source.k))]
        self.cut_short |= len(sample) < wanted
        if source.oracle is None:
            return sample, len(sample) * (1 + 2 * source.k)
        degrees = source.oracle.read_degrees(source.graph.slots_at(sample), source.meter)
        share -= len(sample)
        sample, degrees = sample[degrees <= max_degree], degrees[degrees <= max_degree]
        fits = np.cumsum(1 + 2 * degrees) <= share
        self.cut_short |= not fits.all()
        return sample[fits], int((1 + 2 * degrees[fits]).sum())

    def _local(self, sample: Slots, rows: Rows, spare: float) -> Witness | None:
        """Try neighbours of neighbours, whose cost does not grow with the graph."""
        source, k = self.source, self.source.k
        # Spend at most about a tenth of what the scan will.
        worthwhile = len(sample) * len(source.graph) // (10 * LOCAL_READ_COST * k * k)
        count = min(worthwhile, LOCAL_QUERIES, len(sample))
        if source.oracle is None or not count or count * k > spare:
            return None
        near = Rows(rows.queries[:count], rows.slots[:count], rows.distances[:count])
        degrees = source.oracle.read_degrees(near.slots.ravel(), source.meter)
        if 2 * degrees.sum() > min(spare - count * k, 8 * count * k * k):
            return None
        offsets, entries = source.oracle.read_neighbors(near.slots.ravel(), source.meter)
        best = source.rank(near.queries, offsets[::k], entries)
        return self._first_witness(sample, near, best.slots, best.distances)

    def _first_witness(
        self, sample: Slots, rows: Rows, slots: Slots, distances: Floats
    ) -> Witness | None:
        source = self.source
        misses, slots, distances = source.judge.misses(rows, slots, distances)
        if not misses.any():
            return None
        row = int(np.flatnonzero(misses)[0])
        return Witness(
            vertex=source.name(sample[row]),
            closer=source.graph.ids.one(slots[row, 0]),
            closer_distance=float(distances[row, 0]),
            neighbor=source.graph.ids.one(rows.slots[row, -1]),
            neighbor_distance=float(rows.distances[row, -1]),
        )
