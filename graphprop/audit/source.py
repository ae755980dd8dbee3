"""A source of queries: the graph's rows for them, their ground truth, and one score for each."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np

from .._core.oracle import Meter, flatten_rows
from .._core.points.space import Queries
from .._core.scan.ranking import nearest_candidates
from .._core.typing import Array, Floats, Mask, Slots
from .._utils.validation import thread_count
from ..errors import InputError
from ..exact import PartitionScanner, Scanner
from ..graph import Graph
from ..graph.chunked_space import Nearest, merge_nearest
from ..graph.labels import Labels, read_labels
from ..graph.metrics import distance_of, metric_name
from ..graph.points import as_queries
from ..results import Cost
from .interval import Estimate, StoppingRule
from .rows import Judge, Rows
from .scores import Scored

# Reading a point again is slow where the store is, so the scan then keeps this many times k
# neighbours. Most wrong results of a search are among them.
WIDER_TRUTH = 4
# Each group gets a result of a few kilobytes, and at least one query.
MOST_GROUPS = 100_000
# The few partitions of so small a batch stay in the cache between ranking its rows and the scan.
# The benchmark `Partitions` is about 15% slower with the usual batches.
PARTITIONED_BATCH = 1024

#: Arrays with a row for each query. The first two are its true neighbours and their distances.
GroundTruth: TypeAlias = tuple[Array, ...]


def without_self(found: Slots, own: Slots, k: int) -> Slots:
    """Where a search for k + 1 did not find the point itself, its last result is one too many."""
    if found.shape[1] > k:
        found[(found[:, :-1] != own[:, None]).all(axis=1), -1] = -1
    return found


class QuerySource:
    """One audit's counted access to a graph.

    Its queries are the stored points, or else the given vectors, numbered from 0 to `size` - 1.
    `groups` is the user's argument: a label for each given query, or else for each point.
    """

    #: True if stored points stand in for new queries.
    estimated = False

    def __init__(
        self, graph: Graph, k: int | None, queries: Any, n_jobs: int | None, groups: Any = None
    ) -> None:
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
        self.scan_width = self.k * (WIDER_TRUTH if self.space.slow_to_read else 1)
        #: How many queries have been drawn, all of which share the cost of a tree.
        self.n_drawn = 0
        #: Where rows are read; None if they are searched for.
        self.oracle = graph.oracle if queries is None else None
        self.scanner = Scanner(self.space, graph.eligible_slots, self.n_threads)
        self.judge = Judge(
            self.space, distance_of(graph.metric), graph.ids, graph.partition is not None
        )
        #: The group of each query, if the result is to be split.
        self.groups = None if groups is None else self._read_groups(groups)
        self._partitions = graph.partition and PartitionScanner(
            self.space, graph.eligible_slots, graph.partition, self.n_threads
        )
        #: The code of the partition that each group of given queries is searched in.
        self._homes = None if queries is None else self._find_partitions()

    def _find_partitions(self) -> Array | None:
        if (partition := self.graph.partition) is None:
            return None
        if self.groups is None:
            raise InputError(
                "this graph has a partition, so each query needs the label to search in: "
                "pass those as `groups` (on the command line, --groups)"
            )
        codes = {name: code for code, name in enumerate(partition.names) if name is not None}
        for name in self.groups.names:
            if name not in codes:
                raise InputError(
                    f"a query is in the group {name!r}, but no point is in that partition; "
                    f"they have labels such as {list(codes)[:3]}"
                )
        return np.array([codes[name] for name in self.groups.names], partition.codes.dtype)

    def within(self, sample: Slots) -> Array | None:
        """Return the code of each query's partition, or None if the graph has none."""
        if self.graph.partition is None:
            return None
        if self._homes is None or self.groups is None:
            return self.graph.partitions_of(self.slots(sample))
        return self._homes.take(self.groups.codes[sample])

    def _within(self, queries: Queries, within: Array | None) -> Array | None:
        """Stored points tell their own partitions."""
        if within is None and self.graph.partition is not None:
            assert self.queries is None
            return self.graph.partition.codes.take(queries.slots)
        return within

    def _read_groups(self, groups: Any) -> Labels:
        if self.queries is None:
            labels = self.graph.labels(groups, "groups").take(self._stored_slots())
        elif isinstance(groups, (str, Mapping)):
            raise InputError(
                "with `queries`, groups must be a sequence with one label for each query; "
                "a column or a mapping labels the stored points"
            )
        elif len((labels := read_labels(groups, "groups")).codes) != self.size:
            raise InputError(
                f"there are {self.size:,} queries, but groups has {len(labels.codes):,} labels: "
                "with `queries`, give one label for each query"
            )
        if len((labels := labels.compacted()).names) > MOST_GROUPS:
            raise InputError(
                f"groups has {len(labels.names):,} different labels, and the most is "
                f"{MOST_GROUPS:,}: put measurements such as prices into bins first"
            )
        return labels

    def _stored_slots(self) -> Slots | None:
        return self.graph.eligible_slots

    def reading(self, graph: Graph) -> Self:
        """Return a source of the same queries, points and k in another view or a mended copy."""
        other = copy.copy(self)
        other.graph = graph
        other.oracle = graph.oracle if self.oracle is not None else None
        return other

    def keeping(self, rows: Slots, set_aside: int) -> Self:
        """Return a source of only these rows of the queries."""
        assert self.queries is not None
        other = copy.copy(self)
        other.queries, other.kept, other.size = self.queries[rows], rows, len(rows)
        other.set_aside = set_aside
        other.groups = self.groups and self.groups.take(rows)
        return other

    def description(self) -> dict[str, Any]:
        """The fields in which a recall records what it measured, and at what cost."""
        stored = self.queries is None
        return self.conditions() | {
            "kind": "graph" if stored else "query",
            "method": "stored" if stored else "queries",
            "estimated": self.estimated,
            "drift": False,
            "stored_queries": self.set_aside,
            "filtered": self.graph.filtered,
            "partitions": self._partitions and int(np.count_nonzero(self._partitions.labels.sizes)),
            "cost": Cost.of(self.meter),
            "source": self.graph.in_words(),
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

    def by_partition(self, sample: Slots) -> Slots | None:
        """Return the order in which batches should take a sample, to read each partition once."""
        within = self.within(sample)
        return None if within is None else np.argsort(within, kind="stable")

    def batches(self, count: int) -> Iterator[slice]:
        most = PARTITIONED_BATCH if self._partitions and not self.space.chunked else None
        return self.scanner.batches(count, self.scan_width, most)

    def prepare(self, sample: Slots) -> Queries:
        if self.queries is None:
            return self.space.as_queries(self.slots(sample))
        return self.space.query_probes(self.queries[sample])

    def nearest(
        self,
        queries: Queries,
        radii: Floats | None = None,
        *,
        k: int | None = None,
        within: Array | None = None,
    ) -> tuple[Slots, Floats]:
        """Scan for one batch's true neighbours. Given queries need `within` in a partition."""
        if self._partitions and (within := self._within(queries, within)) is not None:
            sizes = self._partitions.labels.sizes
            self.meter.points += int(sizes[np.unique(within)].sum())
            self.meter.distances += int(sizes[within].sum())
            return self._partitions.nearest(queries, within, k or self.k, radii)
        self.meter.points += len(self.graph)
        self.meter.distances += len(self.graph) * len(queries)
        return self.scanner.nearest(queries, k or self.k, radii, total=self.n_drawn)

    def ground_truth(self, sample: Slots) -> GroundTruth:
        wide = self.nearest(self.prepare(sample), k=self.scan_width, within=self.within(sample))
        if not self.space.slow_to_read:
            return wide
        return wide[0][:, : self.k], wide[1][:, : self.k], *wide

    def score(self, sample: Slots, truth: GroundTruth = ()) -> Scored:
        """Score one batch. Without `truth`, each row's own radius prunes the scan for it."""
        rows = self.rows(sample, truth[2:])
        nearest = truth[:2] or self.nearest(
            rows.queries, self.judge.radii(rows), within=self.within(sample)
        )
        return self.judge.score(self.names(sample), rows, *nearest)

    def estimate(self, scored: Scored, rule: StoppingRule, size: int | None = None) -> Estimate:
        """`size` is that of the group that was sampled, if it was not all the queries."""
        return rule.estimate(scored.recalls, self.population and (size or self.population))

    def rows(self, sample: Slots, known: GroundTruth = ()) -> Rows:
        """Read or search for the sample's rows, and measure them."""
        queries, within = self.prepare(sample), self.within(sample)
        self.meter.points += len(sample)
        if self.oracle is not None:
            offsets, entries = self.oracle.read_neighbors(queries.slots, self.meter)
            return self.rank(queries, offsets, entries, known)
        if self.queries is not None:
            return self.rank_found(
                queries, self._search(self.queries[sample], self.k, within), known, within
            )
        found = self._search(self.space.vectors(queries.slots), self.k + 1, within)
        return self.rank_found(queries, without_self(found, queries.slots, self.k), known)

    def rank_found(
        self, queries: Queries, found: Slots, known: GroundTruth = (), within: Array | None = None
    ) -> Rows:
        """Rank the results of searches, and count those that the filter forbids."""
        rows = self.rank(queries, *flatten_rows(found), known, within)
        if (forbidden := self.graph.count_forbidden(found)) is None:
            return rows
        return replace(rows, leaked=forbidden if rows.leaked is None else forbidden + rows.leaked)

    def count_searches(self, count: int) -> None:
        self.meter.searches += count
        self.meter.neighbors += count * self.k

    def _search(self, vectors: Any, k: int, within: Array | None) -> Slots:
        self.count_searches(len(vectors))
        return self.graph.search(vectors, k, self.n_threads, self.size, within)

    def rank(
        self,
        queries: Queries,
        offsets: Slots,
        entries: Slots,
        known: GroundTruth = (),
        within: Array | None = None,
    ) -> Rows:
        """Keep each query's k nearest candidates, less itself, repeats, padding and the deleted.

        `known` are slots and their distances from each query, which need not be read again.
        Candidates outside a query's partition are dropped too, and counted as leaked.
        """
        usable = (entries >= 0) & (entries != np.repeat(queries.slots, np.diff(offsets)))
        if self.graph.eligible is not None:
            usable &= self.graph.eligible[entries]
        leaked = None
        if self.graph.partition and (within := self._within(queries, within)) is not None:
            outside = self.graph.partition.codes[entries] != np.repeat(within, np.diff(offsets))
            leaked = np.diff(np.append(0, np.cumsum(usable & outside))[offsets])
            usable &= ~outside
        count = int(np.count_nonzero(usable))
        self.meter.points += count
        self.meter.distances += count
        if known:
            listed, unknown = _look_up(offsets, np.where(usable, entries, -1), *known)
            usable &= unknown
        offsets, entries = np.append(0, np.cumsum(usable))[offsets], entries[usable]
        nearest = nearest_candidates(self.space, queries, offsets, entries, self.k, self.n_threads)
        return Rows(queries, *merge_nearest([nearest, listed]) if known else nearest, leaked)


def _look_up(
    offsets: Slots, entries: Slots, slots: Slots, distances: Floats
) -> tuple[Nearest, Mask]:
    """Return those of `slots` that the same query's entries list, and which entries they lack."""
    starts = np.arange(len(slots)) * (max(entries.max(initial=0), slots.max()) + 2)
    wanted, held = np.repeat(starts, np.diff(offsets)) + entries, starts[:, None] + slots
    listed = np.isin(held, wanted)
    return (np.where(listed, slots, -1), np.where(listed, distances, np.inf)), ~np.isin(
        wanted, held
    )
