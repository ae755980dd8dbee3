"""The wrapped graph that every algorithm takes."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Mask, Metric, Settings, Slots
from .._utils.validation import as_count
from ..adapter import Adapter, IdMap, Layers, Oracle
from ..adapter.ids import FORBIDDEN
from ..errors import InputError, InputTypeError, PointError
from ..results import describe_settings
from .capabilities import Description, NeighborLists, Rewriter, Search
from .labels import Labels, positions_by_code, read_labels
from .metrics import metric_name
from .origin import Origin
from .points import hold_points
from .rows import rows_of_slots
from .sources import StoredRows
from .spaces import UnitQuerySpace, make_space
from .streams import with_blocks_read

DEFAULT_INDEX_K = 10  # the k at which recall is usually quoted


class Graph:
    """A graph or index with its points and metric. Make one with `as_graph` or `build`.

    ``len(graph)`` is the number of live, allowed points.

    Attributes
    ----------
    source : object
        What was wrapped or built.
    backend : str
        The name of the adapter that reads it.
    metric : str or callable
        The metric that it is judged by.
    settings : mapping
        The search settings in force.
    """

    def __init__(
        self,
        adapter: Adapter,
        space: Space | None,
        metric: Metric,
        allowed: Mask | None,
        row_ids: IdMap | None,
        columns: list[str] | None = None,
    ) -> None:
        self._adapter, self._space, self.metric, self.allowed = adapter, space, metric, allowed
        self.source, self.backend, self.ids = adapter.source, adapter.name, adapter.ids
        #: The id of each row of the user's arrays, if they were named.
        self.row_ids = row_ids
        #: The names of the points' columns, if they had any.
        self.columns = columns
        self.settings: Settings = MappingProxyType(dict(adapter.settings))
        self._chosen_settings: Settings = {}  # the others follow the source's own
        self.origin = Origin({})
        #: The label of each slot, if every search keeps to one label.
        self.partition: Labels | None = None
        #: False for deleted slots, whatever a filter admits; None if there are none.
        self.live = self.eligible = adapter.live
        if allowed is not None:
            self.eligible = allowed if self.live is None else allowed & self.live
        #: The slots that are live and allowed, of which `eligible` is the mask; None if all are.
        self.eligible_slots = None if self.eligible is None else np.flatnonzero(self.eligible)
        if len(self) == 0:
            raise InputError("the graph is empty: no point is live and allowed")
        self.oracle, self.adjacent = adapter.oracle, adapter.adjacent
        #: The settings whose larger values search harder.
        self.tunable = {name: one for name, one in adapter.tunable.items() if not one.choices}
        self.searcher = Search(adapter) if adapter.searchable else None
        self.neighbor_lists = None if self.oracle is None else NeighborLists(adapter, self.oracle)
        self.rewriter, self.about = Rewriter(adapter), Description(adapter)
        self._layers: list[Layers | None] = []  # read once, and shared with every view

    def __len__(self) -> int:
        """The number of live, allowed points."""
        return self.ids.size if self.eligible_slots is None else len(self.eligible_slots)

    def __repr__(self) -> str:
        dim = f" x {self._space.dim}" if self._space is not None and self._space.dim else ""
        settings = f", {describe_settings(self.settings)}" if self.settings else ""
        return f"<Graph: {self.backend}, {len(self):,}{dim}, {metric_name(self.metric)}{settings}>"

    def in_words(self) -> str:
        """Say what this is: its library, its size, and the files that it came from."""
        dim = f" of {self._space.dim:,} dimensions" if self._space and self._space.dim else ""
        files = " and ".join(path.name for path in self.origin.files)
        return f"{self.backend}, {len(self):,} points{dim}{files and f', from {files}'}"

    def refresh(self) -> None:
        """Catch up with a source that has changed since it was wrapped."""
        adapter, chosen = self._adapter, self._chosen_settings
        if self.origin.has_changed() or adapter.has_changed():
            if self.origin.wrap_again is None:
                raise InputError("what this graph was made from has changed; wrap its source again")
            try:
                self.__dict__ = vars(self.origin.wrap_again().with_settings(**chosen))
            except InputError as error:
                raise InputError(f"the source has changed since it was wrapped: {error}") from error
            return
        self.settings = MappingProxyType({**adapter.current_settings(), **chosen})
        if adapter.oracle is not None:  # its rows are read in place, but its links are a copy
            self._layers = []

    @property
    def space(self) -> Space:
        if self._space is None:
            reason = self._adapter.no_points_reason
            raise InputError(
                f"this {self.backend} graph has no coordinates{reason and f' ({reason})'}: "
                "give as_graph `points` (on the command line, --points) or a `distance` callable"
            )
        return self._space

    @property
    def has_distances(self) -> bool:
        return self._space is not None

    @property
    def is_index(self) -> bool:
        """True if its neighbours are search results, and False if they are stored."""
        return self.oracle is None

    @property
    def uses_stored_points(self) -> bool:
        points = self._adapter.points
        return points is not None and getattr(self._space, "points", None) is points

    @property
    def lossy(self) -> bool:
        """True if the only vectors at hand are the index's rounded or compressed ones."""
        return self._adapter.lossy and self.uses_stored_points

    @property
    def compressed(self) -> bool:
        """True if those are coarser than 16-bit floats, and so may hide any loss of recall."""
        return self.lossy and not self._adapter.half_precision

    @cached_property
    def stored_space(self) -> Space | None:
        """The index's own vectors under its own metric, whatever the user brought."""
        adapter = self._adapter
        points = adapter.stored_points() if adapter.points is None else adapter.points
        if points is None or adapter.metric is None or not self.is_index:
            return None
        if adapter.unit_metric:
            return UnitQuerySpace(points, adapter.unit_metric, adapter.rows)
        return make_space(
            hold_points(points), adapter.points_metric or adapter.metric, adapter.rows
        )

    def allowing_all(self) -> "Graph":
        """Return a view of the same slots without `allowed`."""
        view = Graph(self._adapter, self._space, self.metric, None, self.row_ids, self.columns)
        view.partition = self.partition
        return view.with_settings(**self.settings)

    def partitioned(self, labels: Any) -> "Graph":
        """Return a view in which each search, and its ground truth, keeps to one label."""
        view = copy.copy(self)
        view.partition = partition = self.labels(labels, "partition").compacted()
        if None in partition.names:
            lacking = partition.members[partition.names.index(None)]
            if len(lacking := lacking if self.live is None else lacking[self.live[lacking]]):
                raise InputError(
                    f"partition has no label for id {self.ids.one(lacking[0])!r} "
                    f"({len(lacking):,} in all): give such points a label of their own"
                )
        if self.searcher and self.is_index:
            self.searcher.require_partitions()
        return view

    def partitions_of(self, slots: Slots) -> Array | None:
        """Return the code of each slot's partition, or None if the graph has none."""
        return None if self.partition is None else self.partition.codes[slots]

    def refuse_partition(self, task: str) -> None:
        """Raise if the graph has a partition, which `task` would not keep to."""
        if self.partition is not None:
            raise InputError(
                f"{task} cannot keep to a partition. Leave `partition` out to work on the whole "
                "source, or give one partition's ids as `allowed`"
            )

    @property
    def filtered(self) -> bool:
        """True if a search may return only some of the live points."""
        return self._adapter.has_own_filter or not (self.allowed is None and self.partition is None)

    def without(self, slots: Slots) -> "Graph":
        """Return a view that takes these slots for deleted."""
        view, kept = copy.copy(self), np.ones(self.ids.size, bool)
        kept[slots] = False
        view.live = kept if self.live is None else kept & self.live
        view.eligible = kept if self.eligible is None else kept & self.eligible
        view.eligible_slots = np.flatnonzero(view.eligible)
        return view

    def unfiltered(self) -> "Graph | None":
        """Return the graph as it is without any filter, or None if that cannot be searched."""
        return None if self.searcher and self.searcher.is_function else self.allowing_all()

    def measured_in(self, space: Space) -> "Graph":
        """Return a view whose points are these, under their metric if they name one."""
        view = copy.copy(self)
        view._space, view.metric = space, getattr(space, "metric", self.metric)
        return view

    def with_source(self, source: Any) -> "Graph":
        """Return this graph's points, metric and settings on a rewritten copy of its source."""
        return self._with_adapter(with_blocks_read(self._adapter.reopen(source)))

    def with_neighbors(self, source: Any, oracle: Oracle, k: int) -> "Graph":
        """Return this graph's points and ids with other lists, which `source` holds."""
        rows = StoredRows(source, oracle, self.ids)
        rows.live, rows.rows_follow_slots, rows.k = self.live, self._adapter.rows_follow_slots, k
        return self._with_adapter(rows)

    def _with_adapter(self, adapter: Adapter) -> "Graph":
        other = Graph(adapter, self._space, self.metric, self.allowed, self.row_ids, self.columns)
        other.partition = self.partition
        other.origin = Origin(self.origin.files, self.origin.arrays)
        return other.with_settings(
            **{n: v for n, v in self.settings.items() if n in adapter.tunable}
        )

    @property
    def layers(self) -> Layers | None:
        """The links that a search walks; None if there are none, as in an inverted file."""
        if not self._layers:
            self._layers.append(self._adapter.layers())
        return self._layers[0]

    def with_settings(self, **settings: Any) -> "Graph":
        """Return a view that searches with other settings. The source is left as it is."""
        checked = {name: self._adapter.check_setting(name, one) for name, one in settings.items()}
        view = copy.copy(self)
        view.settings = MappingProxyType({**self.settings, **checked})
        view._chosen_settings = {**self._chosen_settings, **checked}
        return view

    @property
    def open_choices(self) -> dict[str, tuple[str | bool, ...]]:
        """The values of each setting that is a word or a switch, unless the user has set it."""
        offered = self._adapter.tunable.items()
        return {
            n: one.choices for n, one in offered if one.choices and n not in self._chosen_settings
        }

    def slots_at(self, positions: Slots) -> Slots:
        """Return the slots of eligible points, numbered from 0 to `len(self)` - 1."""
        return positions if self.eligible_slots is None else self.eligible_slots[positions]

    def search(
        self,
        queries: Array,
        k: int,
        n_threads: int,
        batch: int | None = None,
        within: Array | None = None,
    ) -> Slots:
        """Return the slots that the index finds, in at most k columns padded with -1.

        An id that the source's own filter forbids has no slot, and gives `FORBIDDEN`.
        `batch` is the number of queries that these were drawn from; by default, of points.
        `within` holds the code of each query's partition, if the graph has them.
        """
        assert self.searcher is not None
        k, batch = min(k, len(self)), max(batch or len(self), len(queries))
        run = partial(self.searcher.run, k=k, n_threads=n_threads, batch=batch)
        if within is None or self.partition is None:
            self.refuse_partition("this search")
            return run(queries, settings=self.settings, allowed=self.allowed)
        found, mask = np.empty((len(queries), k), np.int64), np.zeros(self.ids.size, bool)
        for code, rows in positions_by_code(within):
            if self.searcher.is_function:
                settings = {**self.settings, "partition": self.partition.names[code]}
                found[rows] = run(queries[rows], settings=settings, allowed=None)
                continue
            with self.partition.marking(code, mask, self.allowed):
                found[rows] = run(queries[rows], settings=self.settings, allowed=mask)
        return found

    def single_search(
        self, k: int, within: int | None
    ) -> AbstractContextManager[Callable[[Array], object] | None]:
        """Give the library's own call for one query, in the partition of this code, to be timed."""
        assert self.searcher is not None
        settings, allowed = self.settings, self.allowed
        if self.partition is not None and within is not None:
            if self.searcher.is_function:
                settings = {**settings, "partition": self.partition.names[within]}
            else:
                members = self.partition.codes == within
                allowed = members if allowed is None else members & allowed
        return self.searcher.single(k, settings, allowed)

    def count_forbidden(self, found: Slots) -> Slots | None:
        """Count the results of each search that the filter forbids; None if there is no filter."""
        if self.allowed is None and not self._adapter.has_own_filter:
            return None
        forbidden = found == FORBIDDEN
        if self.allowed is not None:
            forbidden |= (found >= 0) & ~self.allowed[found.clip(min=0)]
        counts: Slots = forbidden.sum(axis=1)
        return counts

    def rows_of_slots(self, row_ids: IdMap | None, count: int, what: str) -> Slots | None:
        """Return each slot's row among `count` rows of `what`, or None if that is the slot."""
        return rows_of_slots(self._adapter, row_ids, count, what)

    def labels(self, values: Any, what: str) -> Labels:
        """Return each slot's label, given one a point, a mapping by id or a column's name."""
        if isinstance(values, str):
            return read_labels(self._adapter.column(values), what)
        row_ids = self.row_ids
        if isinstance(values, Mapping):
            row_ids, values = IdMap(list(values)), list(values.values())
        labels = read_labels(values, what)
        return labels.take(self.rows_of_slots(row_ids, len(labels.codes), f"labels in {what}"))

    def resolve_k(self, k: int | None, *, for_queries: bool = False) -> int:
        """Return k, or its default, once it is known to fit the graph."""
        lists = None if for_queries else self.neighbor_lists
        if self._adapter.not_knn_reason:
            raise InputError(self._adapter.not_knn_reason)
        if hasattr(k, "__len__") and not isinstance(k, str):
            raise InputTypeError("k must be an integer; points go to as_graph(source, points)")
        if k is None:
            sizes = None if self.partition is None else self.partition.sizes
            k = lists.default_k(sizes) if lists else DEFAULT_INDEX_K
        k, most = as_count("k", k), len(self) - (not for_queries)
        if lists and lists.fixed_width and (widest := len(lists.length_counts) - 1) < min(k, most):
            raise InputError(
                f"k={k} is more than the graph stores: the largest valid k is {widest} "
                "(k never counts the point itself)"
            )
        if k > most:
            raise InputError(
                f"k={k} is too large for {len(self)} points: the largest valid k is {most}"
            )
        return k

    @contextmanager
    def naming_points(self) -> Iterator[Any]:
        """Make errors about a point speak of its id, where the core gave its slot."""
        try:
            yield
        except PointError as error:
            name = f"point {self.ids.one(error.point)!r}"
            hint = "; `diagnose` lists all such points" * ("holds NaN" in error.template)
            raise InputError(error.template.format(point=name) + hint) from None
