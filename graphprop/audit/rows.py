"""What a graph claims for a batch of queries, and its score against the true neighbours."""

from dataclasses import dataclass

import numpy as np

from .._core.points.space import Queries, Space
from .._core.scan.ranking import outsiders
from .._core.typing import Array, Floats, Slots
from ..adapter import IdMap
from ..graph.metrics import Distance, float32_rounding
from .scores import Scored


@dataclass(frozen=True)
class Rows:
    """The k nearest distinct, eligible entries of each row. Short rows end in -1, at infinity."""

    queries: Queries
    slots: Slots
    distances: Floats
    #: For each search, how many of its results the filter forbids.
    leaked: Slots | None = None


class Judge:
    """Compares rows with closer points. A tie, within the metric's tolerance, is no error."""

    def __init__(
        self, space: Space, distance: Distance, ids: IdMap, partitioned: bool = False
    ) -> None:
        self.space, self.distance, self.ids, self.partitioned = space, distance, ids, partitioned
        self.tolerance = float32_rounding(space)

    def radii(self, rows: Rows) -> Floats:
        """Return, for each row, the distance that a point must beat to prove it wrong."""
        return self.distance.to_beat(rows.distances[:, -1], self.tolerance)

    def misses(self, rows: Rows, slots: Slots, distances: Floats) -> tuple[Slots, Slots, Floats]:
        """Count the entries of each row that must give way to the closer points given.

        Returns the counts, and the points outside each row, nearest first. The nearest outsider
        is set against the farthest entry, the second against the next, and so on; so a tie
        never counts, and never stands in for a closer point.
        """
        slots, distances = outsiders(rows.slots, slots, distances)
        rivals, limits = rows.slots[:, ::-1], rows.distances[:, ::-1]
        closer = distances < self.distance.to_beat(limits, self.tolerance)
        if (rounding := self.distance.rounding_of_pairs) is not None:
            at = np.nonzero(closer & (rivals >= 0))
            pairs, gaps = np.array([slots[at], rivals[at]]), limits[at] - distances[at]
            closer[at] = gaps > rounding(self.space, rows.queries, at[0], pairs)
        return np.logical_and.accumulate(closer, axis=1).sum(axis=1), slots, distances

    def recalls(self, rows: Rows, slots: Slots, distances: Floats) -> Floats:
        return self._shares(rows, self.misses(rows, slots, distances)[0])

    def _shares(self, rows: Rows, misses: Slots) -> Floats:
        k: int = rows.slots.shape[1]
        if not self.partitioned:
            return (k - misses) / k
        # A short row misses every point that it could have held, so together they are all there is.
        wanted = np.minimum((rows.slots >= 0).sum(axis=1) + misses, k).clip(min=1)
        shares: Floats = (wanted - misses) / wanted
        return shares

    def score(self, names: Array, rows: Rows, slots: Slots, distances: Floats) -> Scored:
        """Score the rows of the named queries against their true neighbours."""
        k = rows.slots.shape[1]
        misses, missed, missed_distances = self.misses(rows, slots, distances)
        recalls = self._shares(rows, misses)
        replaced = (np.arange(k) < misses[:, None]) & (rows.slots[:, ::-1] >= 0)
        signed = (missed_distances < 0) | (not self.distance.has_ratios)
        return Scored(
            ids=names,
            recalls=recalls,
            found=rows.slots,
            leaked=0 * misses if rows.leaked is None else rows.leaked,
            wrong_distance=rows.distances[:, ::-1].sum(axis=1, where=replaced),
            true_distance=np.where(signed, np.nan, missed_distances).sum(axis=1, where=replaced),
            details=np.empty((len(names), 0)),
            misses=misses,
            missing=self.ids.of(missed),
        )
