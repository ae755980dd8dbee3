"""What a graph claims for a batch of points, and the rule for proving a claim wrong."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from .._core.oracle import Meter, flatten_rows
from .._core.points.space import Queries
from .._core.scan.ranking import nearest_candidates, outsiders
from .._core.typing import Array, Floats, Slots
from .._utils.validation import thread_count
from ..errors import InputError
from ..exact import Scanner
from ..graph import Graph
from ..graph.points import as_queries
from ..graph.spaces import metric_name, row_norms
from ..results import Cost
from .interval import Estimate, StoppingRule
from .result import WorstRow
from .scores import WORST_ROWS_KEPT, Scored

#: Arrays with a row for each query. The first two are its true neighbours and their distances.
GroundTruth: TypeAlias = tuple[Array, ...]


@dataclass(frozen=True)
class Rows:
    """The k nearest distinct, live entries of each row. Short rows end in -1, infinitely far."""

    queries: Queries
    slots: Slots
    distances: Floats
    #: For each search, how many of its results the filter forbids.
    leaked: Slots | None = None


def without_self(found: Slots, own: Slots, k: int) -> Slots:
    """Where a search for k + 1 did not find the point itself, its last result is one too many."""
    if found.shape[1] > k:
        found[(found[:, :-1] != own[:, None]).all(axis=1), -1] = -1
    return found


class QuerySource:
    """One audit's counted access to a graph.

    Its queries are the stored points, or else the given vectors, numbered from 0 to `size` - 1.
    """

    def __init__(self, graph: Graph, k: int | None, queries: Any, n_jobs: int | None) -> None:
        self.k = graph.resolve_k(k, for_queries=queries is not None)
        self.graph, self.space, self.meter = graph, graph.space, Meter()
        self.n_threads = thread_count(n_jobs)
        if queries is not None and not (graph.searcher and self.space.dim):
            raise InputError(
                f"queries need an index or a search callable; this {graph.backend} graph "
                "only stores the neighbours of its own points"
            )
        self.queries = (
            None if queries is None else as_queries(queries, self.space.dim, graph.columns)
        )
        self.size = len(graph if self.queries is None else self.queries)
        #: How many queries there are, if they are all that the result speaks of.
        self.population = self.size if queries is None else None
        #: The row numbers of the queries that are used, if some are set aside.
        self.kept: Slots | None = None
        self.set_aside = 0
        #: How many neighbours a scan for ground truth finds.
        self.scan_width = self.k
        #: How many queries have been drawn, all of which share the cost of a tree.
        self.n_drawn = 0
        #: Where rows are read; None if they are searched for.
        self.oracle = graph.oracle if queries is None else None
        self.scanner = Scanner(self.space, graph.eligible_slots, self.n_threads)
        #: Room for the rounding of a library that works in float32.
        self.tolerance = 4 * math.sqrt(max(self.space.terms, 1)) * 2.0**-24

    def reading(self, graph: Graph) -> Self:
        """Return a reader of the same queries, points and k in another view or a mended copy."""
        other = copy.copy(self)
        other.graph = graph
        other.oracle = graph.oracle if self.oracle is not None else None
        return other

    def keeping(self, rows: Slots, set_aside: int) -> Self:
        """Return a reader of only these rows of the queries."""
        assert self.queries is not None
        other = copy.copy(self)
        other.queries, other.kept, other.size = self.queries[rows], rows, len(rows)
        other.set_aside = set_aside
        return other

    def description(self) -> dict[str, Any]:
        """The fields in which a recall records what it measured, and at what cost."""
        stored = self.queries is None
        return self.conditions() | {
            "kind": "graph" if stored else "query",
            "method": "stored" if stored else "queries",
            "estimated": False,
            "drift": False,
            "stored_queries": self.set_aside,
            "cost": Cost.of(self.meter),
        }

    def conditions(self) -> dict[str, Any]:
        """The fields in which a result records what it measured."""
        settings = dict(self.graph.settings) if self.oracle is None else {}
        metric, lossy = metric_name(self.graph.metric), self.graph.lossy
        return {"k": self.k, "metric": metric, "settings": settings, "lossy_vectors": lossy}

    def slots(self, sample: Slots) -> Slots:
        """Return the slots of queries that are stored points."""
        return self.graph.slots_at(sample)

    def names(self, sample: Slots) -> Array:
        """Return stored points' ids, or queries' row numbers."""
        if self.queries is None:
            return self.graph.ids.of(self.slots(sample))
        return sample if self.kept is None else self.kept[sample]

    def name(self, query: Any) -> Any:
        return self.names(np.array([query])).tolist()[0]

    def batches(self, count: int) -> Iterator[slice]:
        return self.scanner.batches(count, self.scan_width)

    def prepare(self, sample: Slots) -> Queries:
        if self.queries is None:
            return self.space.as_queries(self.slots(sample))
        return self.space.query_probes(self.queries[sample])

    def nearest(
        self, queries: Queries, radii: Floats | None = None, *, k: int | None = None
    ) -> tuple[Slots, Floats]:
        """Scan for one batch's true neighbours."""
        self.meter.points += len(self.graph)
        self.meter.distances += len(self.graph) * len(queries)
        return self.scanner.nearest(queries, k or self.k, radii, total=self.n_drawn)

    def ground_truth(self, sample: Slots) -> GroundTruth:
        return self.nearest(self.prepare(sample))

    def score(self, sample: Slots, truth: GroundTruth | None = None) -> Scored:
        """Score one batch. Without `truth`, each row's own radius prunes the scan for it."""
        rows = self.rows(sample)
        return self.judge(sample, rows, *truth or self.nearest(rows.queries, self.radii(rows)))

    def estimate(self, scored: Scored, rule: StoppingRule) -> Estimate:
        return rule.estimate(scored.recalls, self.population)

    def recalls(self, rows: Rows, slots: Slots, distances: Floats) -> Floats:
        return (self.k - self.misses(rows, slots, distances)[0]) / self.k

    def judge(self, sample: Slots, rows: Rows, slots: Slots, distances: Floats) -> Scored:
        """Score rows against their true neighbours."""
        k, ids = self.k, self.names(sample)
        misses, missed, missed_distances = self.misses(rows, slots, distances)
        recalls = (k - misses) / k
        replaced = (np.arange(k) < misses[:, None]) & (rows.slots[:, ::-1] >= 0)
        signed = (missed_distances < 0) | (self.graph.metric == "inner_product")
        worst = np.argsort(recalls, kind="stable")[: min(WORST_ROWS_KEPT, (misses > 0).sum())]
        return Scored(
            ids=ids,
            recalls=recalls,
            found=rows.slots,
            leaked=0 * misses if rows.leaked is None else rows.leaked,
            wrong_distance=rows.distances[:, ::-1].sum(axis=1, where=replaced),
            true_distance=np.where(signed, np.nan, missed_distances).sum(axis=1, where=replaced),
            details=np.empty((len(sample), 0)),
            worst=tuple(
                WorstRow(
                    name, recall, tuple(self.graph.ids.of(missed[row, : misses[row]]).tolist())
                )
                for row, name, recall in zip(
                    worst, ids[worst].tolist(), recalls[worst].tolist(), strict=True
                )
            ),
        )

    def rows(self, sample: Slots) -> Rows:
        """Read or search for the sample's rows, and measure them."""
        queries = self.prepare(sample)
        self.meter.points += len(sample)
        if self.oracle is not None:
            return self.rank(queries, *self.oracle.read_neighbors(queries.slots, self.meter))
        if self.queries is not None:
            return self.rank_found(queries, self._search(self.queries[sample], self.k))
        found = self._search(self.space.vectors(queries.slots), self.k + 1)
        return self.rank_found(queries, without_self(found, queries.slots, self.k))

    def rank_found(self, queries: Queries, found: Slots) -> Rows:
        """Rank the results of searches, and count those that the filter forbids."""
        rows, allowed = self.rank(queries, *flatten_rows(found)), self.graph.allowed
        if allowed is None:
            return rows
        return replace(rows, leaked=((found >= 0) & ~allowed[found]).sum(axis=1))

    def count_searches(self, count: int) -> None:
        self.meter.searches += count
        self.meter.neighbors += count * self.k

    def _search(self, vectors: Any, k: int) -> Slots:
        self.count_searches(len(vectors))
        return self.graph.search(vectors, k, self.n_threads, batch=self.size)

    def rank(self, queries: Queries, offsets: Slots, entries: Slots) -> Rows:
        """Keep each query's k nearest candidates, less itself, repeats, padding and the deleted."""
        usable = (entries >= 0) & (entries != np.repeat(queries.slots, np.diff(offsets)))
        if self.graph.eligible is not None:
            usable &= self.graph.eligible[entries]
        offsets, entries = np.append(0, np.cumsum(usable))[offsets], entries[usable]
        self.meter.points += len(entries)
        self.meter.distances += len(entries)
        nearest = nearest_candidates(self.space, queries, offsets, entries, self.k, self.n_threads)
        return Rows(queries, *nearest)

    def radii(self, rows: Rows) -> Floats:
        """Return, for each row, the distance that a point must beat to prove it wrong."""
        if self.graph.metric == "inner_product":  # its tolerance depends on that point
            return rows.distances[:, -1]
        return self._less_tolerance(rows.distances[:, -1])

    def misses(self, rows: Rows, slots: Slots, distances: Floats) -> tuple[Slots, Slots, Floats]:
        """Count the entries of each row that must give way to the closer points given.

        Returns the counts, and the points outside each row, nearest first. The nearest outsider
        is set against the farthest entry, the second against the next, and so on; so a tie
        never counts, and never stands in for a closer point.
        """
        slots, distances = outsiders(rows.slots, slots, distances)
        rivals, limits = rows.slots[:, ::-1], rows.distances[:, ::-1]
        if self.graph.metric != "inner_product":
            closer = distances < self._less_tolerance(limits)
        else:
            closer = distances < limits
            contested = closer & (rivals >= 0)
            query_norms = row_norms(rows.queries.vectors)[np.nonzero(contested)[0]]
            norms = np.maximum(self._norms(slots[contested]), self._norms(rivals[contested]))
            closer[contested] = (
                distances[contested] < limits[contested] - self.tolerance * query_norms * norms
            )
        return np.logical_and.accumulate(closer, axis=1).sum(axis=1), slots, distances

    def _less_tolerance(self, distances: Floats) -> Floats:
        if self.graph.metric == "cosine":
            return distances - self.tolerance
        return distances * np.where(distances < 0, 1 + self.tolerance, 1 - self.tolerance)

    def _norms(self, slots: Slots) -> Floats:
        pieces = np.array_split(slots, len(slots) // 1024 + 1)
        return np.concatenate([row_norms(self.space.vectors(piece)) for piece in pieces])
