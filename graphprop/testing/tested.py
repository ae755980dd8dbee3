"""A source under test, and the truth about it. Distances here owe nothing to the core."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from .._core.oracle import Meter
from .._core.typing import Array, Floats, Metric, Slots
from .._utils.validation import as_number, as_points, require_finite
from ..adapter import Adapter
from ..errors import InputError
from ..formats.paths import existing_file
from ..graph import Graph, as_graph, registry
from ..graph.metrics import check_metric
from ..graph.rows import read_row_ids
from ..graph.wrap import Backend, open_adapter

#: Neighbour lists in which a point is named by its row of the tested's points.
Rows: TypeAlias = list[list[int]]

FEWEST_POINTS, MOST_POINTS = 100, 5000  # the checks hold a table of all distances
N_QUERIES = 60  # few, since each is searched many times
K = 5  # small beside the fewest points, even under a filter
LEAST_RANDOM_AGREEMENT = 0.8  # two runs of a good random search still share most results


class Fault(AssertionError):
    """The adapter broke its contract."""


class NotOffered(Exception):
    """A check does not apply to this source."""


def expect(holds: object, fault: str) -> None:
    if not holds:
        raise Fault(fault)


def applies_if(offered: object) -> None:
    if not offered:
        raise NotOffered


def recall_of(rows: Rows, table: Floats, k: int) -> float:
    """A point tied with the k-th stands in for another such, never for a closer one."""
    found = 0
    for row, line in zip(rows, table, strict=True):
        kth, listed = np.partition(line, k - 1)[k - 1], line[list(set(row))]
        found += (listed < kth).sum() + min((listed == kth).sum(), k - (line < kth).sum())
    return found / (k * len(rows))


def agreement(rows: Rows, others: Rows) -> float:
    """Return the share of entries that two sets of results have in common."""
    pairs = [(set(row), set(other)) for row, other in zip(rows, others, strict=True)]
    total = sum(max(len(row), len(other)) for row, other in pairs)
    return sum(len(row & other) for row, other in pairs) / total if total else 1.0


def split(offsets: Slots, entries: Array) -> list[Array]:
    """Return the rows of a CSR matrix, without their padding."""
    return [row[row >= 0] for row in np.split(entries, offsets[1:-1])]


@dataclass(eq=False)
class AdapterUnderTest:
    """The arguments of `check_adapter`."""

    source: Any
    points: Array
    metric: Metric
    given_ids: Iterable[Any] | None
    backend: Backend | None
    own_search: Callable[[Array, int], Any] | None
    own_neighbors: Iterable[Iterable[Any]] | None
    min_recall: float
    repeatable: bool
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if isinstance(self.source, (str, os.PathLike)):
            self.source = existing_file(self.source)
        # A copy, as the source may hold the same array.
        self.points = require_finite(as_points(self.points), "points").copy()
        self.size = size = len(self.points)
        if not FEWEST_POINTS <= size <= MOST_POINTS:
            raise InputError(
                f"the checks need from {FEWEST_POINTS} to {MOST_POINTS:,} points, got {size:,}"
            )
        if check_metric(self.metric) == "precomputed":
            raise InputError("the checks need coordinates, not precomputed distances")
        if self.backend is not None:
            registry.by_name(self.backend)
        as_number("min_recall", self.min_recall, 0, 1, ends="[]")
        ids = range(size) if self.given_ids is None else self.given_ids
        self.ids = read_row_ids(ids).of(slice(None))
        if len(self.ids) != size:
            raise InputError(f"there are {len(self.ids)} ids for {size} points")
        self.row_of_id = {one: row for row, one in enumerate(self.ids.tolist())}
        ends = np.random.default_rng(0).permutation(size)[: N_QUERIES + 1]
        mixed = 0.7 * self.points[ends[:-1]] + 0.3 * self.points[ends[1:]]  # so no two ends tie
        self.queries = mixed.astype(np.float32)

    def wrap(self, source: Any, **extra: Any) -> Graph:
        """Wrap a source of the tested's points, with those points and their ids."""
        options = {"metric": self.metric, "backend": self.backend, **self.options, **extra}
        return as_graph(source, self.points, ids=self.ids, **options)

    @cached_property
    def adapter(self) -> Adapter:
        ids, options = read_row_ids(self.ids), dict(self.options)
        return open_adapter(self.source, self.points, self.metric, ids, self.backend, options)

    @cached_property
    def graph(self) -> Graph:
        return as_graph(self.adapter, self.points, ids=self.ids, metric=self.metric)

    @cached_property
    def rows_of_slots(self) -> Slots:
        """Each slot's row of the points, or -1 if it is deleted."""
        ids = self.graph.ids.of(slice(None)).tolist()
        rows = np.array([self.row_of_id.get(one, -1) for one in ids])
        return rows if self.graph.live is None else np.where(self.graph.live, rows, -1)

    @cached_property
    def slots(self) -> Slots:
        """The slot of each row of the points."""
        return np.argsort(self.rows_of_slots)[-self.size :]

    def distances(self, vectors: Array) -> Floats:
        """Return the distances from some vectors to every point."""
        vectors, points = vectors.astype(np.float64), self.points.astype(np.float64)
        if self.metric == "inner_product":
            return -(vectors @ points.T)
        metric: Any = "cityblock" if self.metric == "manhattan" else self.metric
        table: Floats = cdist(vectors, points, metric)
        return table

    @cached_property
    def between_points(self) -> Floats:
        """No point is its own neighbour, so the diagonal is infinite."""
        table = self.distances(self.points)
        np.fill_diagonal(table, np.inf)
        return table

    @cached_property
    def to_queries(self) -> Floats:
        return self.distances(self.queries)

    def from_slots(self, rows: Iterable[Array]) -> Rows:
        """Translate rows of slots, leaving out padding and deleted points."""
        translated = (self.rows_of_slots[row[row >= 0]] for row in rows)
        return [row[row >= 0].tolist() for row in translated]

    def from_ids(self, rows: Iterable[Iterable[Any]]) -> Rows:
        """Translate rows of ids, leaving out any that is not a live point's."""
        return [[self.row_of_id[one] for one in row if one in self.row_of_id] for row in rows]

    def stored_rows(self, graph: Graph) -> Rows:
        assert graph.oracle is not None
        return self.from_slots(split(*graph.oracle.read_neighbors(self.slots, Meter())))

    def searched(self, graph: Graph, queries: Array, k: int = K, n_threads: int = 1) -> Rows:
        """Call the adapter's search, and check the form of what it returns."""
        given = queries.copy()
        found = self.adapter.search(
            queries, k, settings=graph.settings, allowed=graph.allowed, n_threads=n_threads
        )
        expect(np.array_equal(queries, given), "search changed the queries")
        expect(
            isinstance(found, np.ndarray) and found.dtype.kind in "iu",
            "search must return an array of integers",
        )
        shape = (len(queries), k)
        expect(found.shape == shape, f"search returned shape {found.shape}, not {shape}")
        expect(
            found.min() >= -1 and found.max() < graph.ids.size,
            "search must return slots, padded with -1, but one is out of range",
        )
        used = found >= 0
        expect((used[:, :-1] >= used[:, 1:]).all(), "search put padding before a result")
        expect((self.rows_of_slots[found[used]] >= 0).all(), "search returned a deleted point")
        rows = self.from_slots(found)
        expect(all(len(set(row)) == len(row) for row in rows), "search returned a point twice")
        return rows

    def expect_same(self, rows: Rows, others: Rows, fault: str) -> None:
        share = agreement(rows, others)
        least = 1 if self.repeatable else LEAST_RANDOM_AGREEMENT
        expect(share >= least, f"{fault}: {share:.1%} of the results agree")

    def expect_recall(self, rows: Rows, table: Floats, k: int, what: str) -> None:
        recall = recall_of(rows, table, k)
        expect(
            recall >= self.min_recall,
            f"{what} has recall@{k} {recall:.3f}, below min_recall={self.min_recall:g}",
        )


def at_most_effort(graph: Graph) -> Graph:
    return graph.with_settings(
        **{name: min(one.ceiling, one.highest) for name, one in graph.tunable.items()}
    )
