"""Makes queries out of training points, with the answers of exact k-NN, to calibrate a walk on."""

from typing import NamedTuple

import numpy as np

from .._core.typing import Array, Floats, Mask, Slots
from .._core.vote import Ballot
from ..exact import Scanner
from ..exact.neighbors import search_all
from ..neighbors.coding import JUDGED_NEIGHBORS
from ..neighbors.index import NeighborIndex
from ..neighbors.vertices import metric_of
from .model import Request

# Enough to measure a disagreement of half a percent. Slower metrics get fewer.
UNIFORM_ROWS, UNIFORM_ROWS_UNSIEVED, UNIFORM_ROWS_IN_PYTHON = 4000, 1000, 100
# Enough to tell a class that loses 3 points from one that loses none.
ROWS_A_CLASS = 400
# Neighbours are near copies of a point if the next one is this many times as far.
COPY_GAP = 1.2
# Enough to see a loss of 2 points in all classes together. Blends get more, and go nearly half way,
# as a walk that starts in the wrong one of two clusters hardly looks remote.
SHIFTED_ROWS, BLENDED_ROWS = 500, 2000
# Shifted whole numbers can tie with very many points. This share of noise parts them.
TIE_BREAKING = 0.05
# "noise" moves each point at random, "offset" all of them alike, and "mix" each in a direction in
# which the data varies: from the distance between neighbours (0) to that between any points (1).
# "scale" multiplies them, and "blend" moves each by a share of the way to another.
SHIFTS = (
    *(("noise", size) for size in (0, 0.5, 1)),
    *(("mix", size) for size in (0, 0.5)),
    *(("scale", factor) for factor in (0.5, 1.5)),
    ("offset", 0.5),
    ("blend", 0.45),
)


class ValidationSet(NamedTuple):
    """Queries of one kind."""

    queries: Array
    #: The vertices that each query's search must not see, padded with -1.
    hidden: Slots
    #: The class of the point that each was made from.
    labels: Array
    #: The class that exact k-NN gives each.
    exact: Array
    shift: str = ""


class ValidationSampler:
    """Draws the validation sets. In tiny data, their `k` is less than was asked."""

    def __init__(
        self, index: NeighborIndex, ballot: Ballot, request: Request, rng: np.random.Generator
    ) -> None:
        self.ballot, self.weighted, self.rng = ballot, request.weighted, rng
        self.points, self.space, self.members = index.points, index.space, index.members
        self.live = live = np.flatnonzero(np.diff(self.members.starts))
        self.labels = ballot.labels[self.members.firsts()]
        self.scanner = Scanner(self.space, live, request.n_threads)
        self.k = min(request.k, len(live) - 1)
        self.width = min(self.k + JUDGED_NEIGHBORS, len(live) - 1)

        count = UNIFORM_ROWS if self.space.dense else UNIFORM_ROWS_UNSIEVED
        count = min(len(live) // 2, count if self.space.threaded else UNIFORM_ROWS_IN_PYTHON)
        self.n_uniform, shuffled = count, rng.permutation(live)
        self.sample = np.append(shuffled[:count], self._of_small_classes(shuffled, count))
        self.neighbors, self.distances = self._nearest_others(
            self.points[self.sample], self.sample[:, None], self.width
        )

    def sets(self) -> list[ValidationSet]:
        """The first is a uniform sample, the second adds small classes, and the rest are harder."""
        queries, own = self.points[self.sample], self.sample[:, None]
        by_class = self._answered(queries, own, self.neighbors, self.distances)
        uniform = ValidationSet._make(part[: self.n_uniform] for part in by_class)
        sets, is_copy = [uniform, by_class], self._near_copies()
        hidden = np.hstack([own, np.where(is_copy, self.neighbors, -1)[:, is_copy.any(axis=0)]])
        if is_copy.any():  # a new query has no near copies in training, as augmented rows have
            others = np.where(is_copy, np.inf, self.distances)
            sets.append(self._answered(by_class.queries, hidden, self.neighbors, others))
        if self.space.dense:  # another metric may not take invented points
            sets += [self._shifted(kind, size, hidden) for kind, size in SHIFTS]
        return sets

    def _near_copies(self) -> Mask:
        """Mark the neighbours that lie before a gap. At least k are left unmarked."""
        metric, spare = metric_of(self.space), self.width - self.k
        lengths = np.sqrt(self.distances.clip(min=0)) if metric == "cosine" else self.distances
        gaps = lengths[:, 1 : spare + 1] > COPY_GAP * lengths[:, :spare]
        gaps &= metric != "inner_product"  # products are not lengths
        n_copies = (gaps * np.arange(1, spare + 1)).max(axis=1, initial=0)
        is_copy: Mask = np.arange(self.width) < n_copies[:, None]
        return is_copy

    def _of_small_classes(self, shuffled: Slots, count: int) -> Slots:
        """Return up to twice `count` more vertices, of the classes that the first have few of."""
        labels = self.labels[shuffled]
        order = np.argsort(labels, kind="stable")
        rank = np.empty(len(order), np.int64)
        rank[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        wanted = count + np.flatnonzero(rank[count:] < ROWS_A_CLASS)
        return shuffled[wanted[np.argsort(rank[wanted], kind="stable")[: 2 * count]]]

    def _shifted(self, kind: str, size: float, hidden: Slots) -> ValidationSet:
        count = BLENDED_ROWS if kind == "blend" else SHIFTED_ROWS
        picked = self.rng.permutation(len(self.sample))[:count]
        strangers = self.rng.choice(self.live, len(picked))
        origins, nearby, others = (
            self.points[vertices].astype(np.float64)
            for vertices in (self.sample[picked], self.neighbors[picked, -1], strangers)
        )
        local, whole = (
            np.median(np.linalg.norm(origins - ends, axis=1)) for ends in (nearby, others)
        )
        noise = self.rng.standard_normal(origins.shape) / origins.shape[1] ** 0.5
        if kind == "scale":
            queries = size * origins
        elif kind == "blend":
            queries = origins + size * (others - origins)
        elif kind == "mix":
            step = (local / whole if whole else 0) ** (1 - size)
            queries = origins + step * (others - self.rng.permutation(others))
        else:
            step = local ** (1 - size) * whole**size
            queries = origins + step * (noise if kind == "noise" else noise[0])
        queries += TIE_BREAKING * local * noise
        found = self._nearest_others(queries, hidden[picked], self.k)
        return self._answered(queries, hidden[picked], *found)._replace(shift=kind)

    def _nearest_others(self, queries: Array, hidden: Slots, k: int) -> tuple[Slots, Floats]:
        slots, distances = search_all(self.scanner, queries, k + hidden.shape[1])
        unseen = (slots[:, :, None] == hidden[:, None, :]).any(axis=2)
        kept = np.argsort(unseen, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(slots, kept, 1), np.take_along_axis(distances, kept, 1)

    def _answered(
        self, queries: Array, hidden: Slots, neighbors: Slots, distances: Floats
    ) -> ValidationSet:
        """Spell the neighbours out as training rows, and let the nearest vote."""
        k = self.k
        voting = distances <= np.partition(distances, k - 1)[:, [k - 1]]
        rows, counts = self.members.rows_of(neighbors[voting], k)
        apart, query = (np.repeat(one, counts) for one in (distances[voting], voting.nonzero()[0]))
        firsts = np.searchsorted(query, np.arange(len(queries)))
        nearest = np.lexsort((rows, apart, query))[firsts[:, None] + np.arange(k)]
        exact = self.ballot.count(rows[nearest], apart[nearest], self.weighted, False)
        if queries.dtype != np.float64:
            queries = queries.astype(np.float32)
        return ValidationSet(queries, hidden, self.labels[hidden[:, 0]], exact)
