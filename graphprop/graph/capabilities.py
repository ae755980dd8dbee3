"""What a `Graph` can do. Each part is made here from the adapter, which no algorithm sees."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property

import numpy as np

from .._core.typing import Array, Mask, Settings, Slots
from .._utils.progress import short_steps
from ..adapter import Adapter, ArrayOracle, Oracle
from ..adapter.ids import FORBIDDEN
from ..errors import InputError
from .sources import SearchCallable

# Copies push a point out of its own row, so in a table nearly every row must be the longer
# kind: a few rows that list themselves are mistakes, and must not excuse the last column.
USUAL_IN_A_TABLE = 0.99


class Search:
    """Finds the neighbours of new vectors."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self.n_lists = adapter, adapter.n_lists
        self.treats_stored_as_new = adapter.treats_stored_as_new
        self.replayable = adapter.replayable
        self.lists_setting, self.list_sizes = adapter.lists_setting, adapter.list_sizes
        #: The user's own function is never told what is `allowed`, so its filter cannot be lifted.
        self.is_function = isinstance(adapter, SearchCallable)
        self.depends_on_batch = self.is_function or adapter.defines("for_batch")

    def require_partitions(self) -> None:
        """Raise unless a search can keep to one partition."""
        if not self._adapter.filters:
            raise InputError(
                f"{self._adapter.name} cannot search with a filter, so it takes no partition: "
                "wrap your own function search(queries, k, partition=label) instead"
            )
        if self.is_function:
            try:
                self._adapter.check_setting("partition", None)
            except InputError:
                raise InputError(
                    "with a partition, the callable must take search(queries, k, partition=label)"
                ) from None

    def single(
        self, k: int, settings: Settings, allowed: Mask | None
    ) -> AbstractContextManager[Callable[[Array], object] | None]:
        """Give the library's own call for one query, to be timed; None if it is out of reach."""
        return self._adapter.for_batch(1).single_search(k, settings=settings, allowed=allowed)

    def run(
        self,
        queries: Array,
        k: int,
        settings: Settings,
        allowed: Mask | None,
        n_threads: int,
        batch: int,
    ) -> Slots:
        adapter = self._adapter.for_batch(batch)
        if allowed is not None and not adapter.filters:
            raise InputError(f"{adapter.name} cannot search with a filter")
        found = np.empty((len(queries), k), np.int64)
        # A Python function heeds Ctrl-C itself, and its answers may depend on the batch.
        for step in [slice(None)] if self.is_function else short_steps("searching", len(queries)):
            asked = queries[step]
            rows = adapter.search(asked, k, settings=settings, allowed=allowed, n_threads=n_threads)
            if len(rows) != len(asked):
                raise InputError(f"search returned {len(rows)} rows for {len(asked)} queries")
            found[step] = rows
        lowest = FORBIDDEN if adapter.has_own_filter else -1
        if found.min(initial=0) < lowest or found.max(initial=0) >= self._adapter.ids.size:
            raise InputError(f"the {adapter.name} search returned an id that is out of range")
        return found


class NeighborLists:
    """The neighbours that a source stores for its own points."""

    def __init__(self, adapter: Adapter, oracle: Oracle) -> None:
        self.oracle, self.recorded_k, self.directed = oracle, adapter.k, adapter.directed
        self.fixed_width = isinstance(oracle, ArrayOracle) and oracle.fixed_width
        if isinstance(oracle, ArrayOracle):
            _ = self.length_counts  # one cheap pass finds every id that is out of range

    @cached_property
    def length_counts(self) -> Slots:
        """How many lists have each length, the point itself not counted."""
        return self.oracle.survey()

    def default_k(self, partition_sizes: Slots | None) -> int:
        if self.recorded_k:
            return self.recorded_k
        counts, usual = self.length_counts, USUAL_IN_A_TABLE if self.fixed_width else 0.5
        if partition_sizes is not None:  # the rows of a small partition are short for good reason
            small = partition_sizes[partition_sizes < len(counts)]
            counts = (counts - np.bincount(small - 1, small, len(counts))).clip(min=0)
        shortest, longest = int(np.flatnonzero(counts)[0]), len(counts) - 1
        k = longest if counts[longest] >= usual * counts.sum() else shortest
        if k == 0:
            raise InputError(f"rows hold from 0 to {longest} neighbours, so say which k to check")
        return k


class Rewriter:
    """Makes and saves copies of the source that have other neighbours or links."""

    def __init__(self, adapter: Adapter) -> None:
        self.with_rows, self.with_edges = adapter.with_rows, adapter.with_edges
        self.with_links, self.can_relink = adapter.with_links, adapter.relinkable
        self.save, self.rows_suffix = adapter.save, adapter.rows_suffix


class Description:
    """What the source says of itself, whatever the user has said of it."""

    def __init__(self, adapter: Adapter) -> None:
        self.part_metrics, self.has_own_filter = adapter.part_metrics, adapter.has_own_filter
        #: True if the stored vectors are lossy, and reading them means decoding them all.
        self.encoded = adapter.lossy and adapter.points is None
        self.half_precision, self.compress = adapter.half_precision, adapter.compress
        self.metric, self.records_metric = adapter.metric, adapter.records_metric
        self.lossy, self.side_files = adapter.lossy, adapter.side_files
        self._code_for = adapter.code_for

    def code_for(self, settings: Settings) -> str | None:
        """Return a line to paste that applies these settings, such as ``index.set_ef(27)``."""
        return self._code_for(settings) if settings else None
