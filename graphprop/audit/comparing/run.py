"""One side of a comparison: a source of queries, and the scores that it has given so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.typing import Array, Floats, Mask, Slots
from ...adapter import IdMap
from ...graph import Graph
from ..choosing import source_of_new_queries
from ..scores import Scored
from ..source import QuerySource
from ..stand_ins import StandIns
from ..stand_ins.stored_queries import scanned_copies
from ..trial import scores_of
from ..truth import Truth

#: The columns of a table of scores. Only for stand-ins do the middle two say anything new.
RECALL, RECALL_WITH_TWINS, WEIGHT, LEAKED = range(4)
# Blocks of this many coordinates stay in the cache.
VALUES_COMPARED = 2**18


@dataclass(frozen=True)
class Setup:
    """What was measured, and how."""

    backend: str
    points: int
    dim: int
    k: int
    metric: str
    method: Any
    settings: dict[str, Any]
    lossy_vectors: bool
    partitioned: bool


class Run:
    """Its queries are numbered as its source's are."""

    def __init__(self, source: QuerySource) -> None:
        self.source, graph, about = source, source.graph, source.description()
        shared = {name: about[name] for name in ("k", "metric", "method", "settings")}
        shared |= {"lossy_vectors": graph.lossy, "partitioned": graph.partition is not None}
        self.setup = Setup(graph.backend, len(graph), source.space.dim, **shared)
        self.groups = source.groups
        self.stored_queries: int = about["stored_queries"]
        #: The id of each query, if they are stored points.
        self.ids = None if source.queries is not None else source.names(np.arange(source.size))
        #: The queries that can be scored.
        self.available: Slots = np.arange(source.size)
        self._parts: list[Scored] = []

    def scores(self, sample: Slots, truth: Truth | None = None) -> Floats:
        source = self.source
        source.n_drawn += len(sample)
        self._parts.append(scored := Scored.join(scores_of(source, sample, truth)))
        weights, with_twins = np.ones(len(sample)), scored.recalls
        if isinstance(source, StandIns):
            weights, _, with_twins, _ = scored.details.T
        return np.column_stack([scored.recalls, with_twins, weights, scored.leaked])

    def stored(self, sample: Slots) -> Mask:
        """Tell which of these queries are rows of the index."""
        if self.source.queries is None:
            return np.ones(len(sample), bool)
        vectors, within = self.source.queries[sample], self.source.within(sample)
        return scanned_copies(self.source, vectors, within) >= 0

    @property
    def slack(self) -> tuple[float, ...]:
        """The scale of stand-ins' bias for each neighbour missed, without twins and with them."""
        if not isinstance(self.source, StandIns):
            return 0.0, 0.0
        sides = self.source.sides(Scored.join(self._parts))
        return tuple(side.slack / max(1 - side.mean, 1e-12) for side in sides)


class MovedTruth(Truth):
    """The truth of the queries `ours`, for a source that numbers them and its slots otherwise."""

    def __init__(self, truth: Truth, ours: Slots, theirs: Slots, slots: Slots) -> None:
        self._sample, self._order = theirs, np.argsort(theirs)
        self._arrays = [slots[one] if one.dtype.kind == "i" else one for one in truth.all_of(ours)]


def pilot_rng() -> np.random.Generator:
    """Stand-ins learn about twins from a pilot, which must be the same for every run."""
    return np.random.default_rng(0)


def source_for(
    graph: Graph, k: int | None, queries: Any, groups: Any, n_jobs: int | None
) -> QuerySource:
    """An index is measured on new queries or stand-ins, and a stored graph on its own rows."""
    if queries is None and not graph.is_index:
        return QuerySource(graph, k, None, n_jobs, groups)
    return source_of_new_queries(graph, k, queries, pilot_rng(), n_jobs, groups)


def portable(ids: Array) -> Array:
    """Return ids as a file can hold them: integers as they are, and any others as text."""
    return ids if ids.dtype.kind in "iuU" else np.array([str(one) for one in ids.tolist()])


def places_among(ids: Array, among: Array) -> Slots:
    """Return the position of each id among others, or -1. The id 7 is also the id "7"."""
    if ids.dtype.kind not in "iu" or among.dtype.kind not in "iu":
        ids, among = portable(ids).astype(str), portable(among).astype(str)
    return IdMap(among).require_distinct().find(ids)


def same_points(before: Graph, after: Graph) -> Slots | None:
    """If both hold the same points, return `after`'s slot for each of `before`'s, and a last -1."""
    if len(before) != len(after) or before.metric != after.metric:
        return None
    ours, theirs = (graph.slots_at(np.arange(len(graph))) for graph in (before, after))
    places = places_among(before.ids.of(ours), after.ids.of(theirs))
    if places.min() < 0:
        return None
    theirs = theirs[places]
    if before.partition or after.partition:
        if not (before.partition and after.partition):
            return None
        if not np.array_equal(before.partition.of(ours), after.partition.of(theirs)):
            return None
    if before.space is not after.space or not np.array_equal(ours, theirs):
        step = max(VALUES_COMPARED // max(before.space.dim, 1), 1)
        for start in range(0, len(ours), step):
            one = before.space.vectors(ours[start : start + step])
            if one is None or not np.array_equal(
                one, np.asarray(after.space.vectors(theirs[start : start + step]))
            ):
                return None
    slots = np.full(before.ids.size + 1, -1)
    slots[ours] = theirs
    return slots
