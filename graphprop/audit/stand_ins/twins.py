"""Finds a point's twins: its copies, and the near-copies that stand out from its other neighbours.

A twin left in the index flatters a stand-in as much as the stand-in itself would.
"""

from typing import NamedTuple

import numpy as np

from ..._core.points.space import DenseSpace, Space
from ..._core.typing import Floats, Mask, Slots
from ...exact import Scanner
from ...graph import Graph

# Enough to meet, 19 times in 20, a kind of twin that 3% of the points have.
PILOT_POINTS = 100
# Groups up to the first size are sought for every pilot point, and larger ones only if they might
# be there. A group beyond the second size is never hidden.
USUAL_GROUP, LARGEST_GROUP = 32, 512
# Chance leaves a gap as wide as one that counts this seldom.
CHANCE_OF_GAP = 0.01
# Data is drifting if neighbours are this much nearer in the order of ids than chance has them.
DRIFT_RATIO = 0.85


class Gap(NamedTuple):
    """The next neighbour after j twins must be `base` + j * `growth` times as far as they are.

    The larger a group is, the likelier it is a cluster from which new queries come too.
    """

    base: float
    growth: float


# Natural data has loose groups, which its new queries fall into as well: nearly half of a set of
# sentence embeddings lie in one. Only where more points do, as after augmenting, are they twins.
CLEAR_GAP, SLIGHT_GAP, MOST_POINTS = Gap(2, 1 / 6), Gap(1.1, 1 / 16), 0.6


def space_of_likeness(graph: Graph) -> Space:
    """Return a space in which a point is nearest to its copies, unlike under inner product."""
    space = graph.space
    if graph.metric != "inner_product":
        return space
    dense = space.dense or (graph.stored_space or space).dense
    return DenseSpace(dense.points, "euclidean", dense.rows) if dense else space


def as_lengths(space: Space, distances: Floats) -> Floats:
    """Return distances that grow as lengths do, and are exactly 0 between copies."""
    if getattr(space, "metric", None) != "cosine":
        return distances.clip(min=0)
    chords: Floats = np.sqrt(2 * np.where(distances < 1e-12, 0, distances))
    return chords


class Twins:
    """Learns from a pilot how large the groups of twins are, and then finds any point's.

    Deleted and filtered points count too, since a search still walks through them.
    """

    def __init__(self, graph: Graph, pilot: Slots, n_threads: int) -> None:
        self.graph, self.space = graph, space_of_likeness(graph)
        self.scanner = Scanner(self.space, None, n_threads)
        #: True if the scan for ground truth meets the same neighbours, and so can serve for both.
        self.shares_scan = (
            self.space is graph.space and graph.eligible is None and not graph.partition
        )
        most = (self.space.size - 1) // 2
        slots, lengths = self._nearest(pilot, min(USUAL_GROUP, most) + 1)
        #: True if neighbours were inserted one after another, as the frames of a film are.
        self.drift = self._drifts(pilot, slots[:, :10])
        self._dimension, self._gap = _intrinsic_dimension(lengths), SLIGHT_GAP
        lengths = self._with_large_groups(pilot, lengths, most)
        if np.mean(self._group_sizes(lengths) > 0) < MOST_POINTS:
            self._gap = CLEAR_GAP
        sizes = self._group_sizes(lengths)
        largest, farthest_twins = sizes.max(), lengths[sizes > 0, sizes[sizes > 0] - 1]
        # A point whose neighbours are all as near as twins usually are is in too large a group.
        self._reach = CLEAR_GAP.base * np.median(farthest_twins) if largest else 0
        #: The most twins that are sought for a point. The pilot may have missed larger groups.
        self.width = int(min(max(2 * largest, USUAL_GROUP * self.drift), LARGEST_GROUP, most))

    def of(self, slots: Slots, nearest: tuple[Slots, Floats]) -> tuple[Slots, Floats]:
        """Return each point's twins, padded with -1, and the share of its group that it is.

        `nearest` are the points' true neighbours, more than `width` of them. The share is 0 in a
        group that is too large to hide.
        """
        width = self.width
        if not width:
            return np.empty((len(slots), 0), np.int64), np.ones(len(slots))
        near, lengths = nearest[0], as_lengths(self.space, nearest[1])
        if not self.shares_scan:
            near, lengths = self._nearest(slots, width + 1)
        near, sizes = near[:, :width], self._group_sizes(lengths[:, : width + 1])
        too_large = lengths[:, width] <= self._reach
        is_twin: Mask = np.arange(width) < sizes[:, None]
        if self.drift:
            apart = np.abs(self._order(near) - self._order(slots)[:, None])
            is_twin |= apart <= min(USUAL_GROUP, self.space.size // 100)
        return np.where(is_twin, near, -1), np.where(too_large, 0, 1 / (1 + sizes))

    def _nearest(self, slots: Slots, count: int) -> tuple[Slots, Floats]:
        near, distances = np.empty((len(slots), count), np.int64), np.empty((len(slots), count))
        for batch in self.scanner.batches(len(slots), count):
            queries = self.space.as_queries(slots[batch])
            near[batch], distances[batch] = self.scanner.nearest(queries, count)
        return near, as_lengths(self.space, distances)

    def _with_large_groups(self, pilot: Slots, lengths: Floats, most: int) -> Floats:
        """Look further for the points whose neighbours are all so near as to be twins."""
        others = Scanner(self.space, np.unique(pilot), 1)
        across = others.nearest(self.space.as_queries(pilot[:1]), len(pilot))[1]
        farthest = as_lengths(self.space, across[np.isfinite(across)]).max(initial=0)
        crowded = lengths[:, -1] * (self._gap.base + USUAL_GROUP * self._gap.growth) <= farthest
        if most <= USUAL_GROUP or not crowded.any():
            return lengths
        wide = np.full((len(pilot), min(LARGEST_GROUP, most) + 1), np.inf)
        wide[:, : lengths.shape[1]] = lengths
        wide[crowded] = self._nearest(pilot[crowded], wide.shape[1])[1]
        return wide

    def _group_sizes(self, lengths: Floats) -> Slots:
        """Count each row's neighbours before its widest gap, if one counts, or else its copies."""
        counts, nearer, farther = np.arange(1, lengths.shape[1]), lengths[:, :-1], lengths[:, 1:]
        measurable = (nearer > 0) & np.isfinite(farther)
        gaps = np.divide(farther, nearer, out=np.zeros(nearer.shape), where=measurable)
        # By chance, the gap after j neighbours exceeds g with probability g^(-j d).
        by_chance = CHANCE_OF_GAP ** (-1 / (counts * max(self._dimension, 1)))
        gaps[gaps < np.maximum(self._gap.base + counts * self._gap.growth, by_chance)] = 0
        widest = np.column_stack([np.ones(len(gaps)), gaps]).argmax(axis=1)
        sizes: Slots = np.maximum(widest, (lengths == 0).sum(axis=1))
        return sizes

    def _order(self, slots: Slots) -> Floats:
        """Return when points were added. Where slots do not tell, ids usually count up."""
        ids, layers = self.graph.ids.of(slots), self.graph.layers
        by_slot = ids.dtype.kind not in "iu" or (layers is not None and layers.in_insertion_order)
        return (slots if by_slot else ids).astype(np.float64)

    def _drifts(self, pilot: Slots, near: Slots) -> bool:
        own = self._order(pilot)
        by_chance = np.abs(own - own[:, None]).mean()
        apart = np.abs(self._order(near) - own[:, None]).mean()
        return bool(len(pilot) == PILOT_POINTS and apart < DRIFT_RATIO * by_chance)


def _intrinsic_dimension(lengths: Floats) -> float:
    """In d dimensions, twice as many neighbours reach 2^(1/d) times as far."""
    inner, outer = lengths[:, (lengths.shape[1] - 1) // 2], lengths[:, -1]
    usable = (inner > 0) & np.isfinite(outer)
    growth = np.median(np.log2(outer[usable] / inner[usable])) if usable.any() else 0
    return 1 / max(float(growth), 1e-3)
