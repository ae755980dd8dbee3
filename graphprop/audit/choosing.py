"""Chooses the queries on which an index is measured."""

from typing import Any

import numpy as np

from ..graph import Graph
from .source import QuerySource
from .stand_ins import NeedsQueriesError, StandIns, stored_rows_among

__all__ = ["NeedsQueriesError", "best_source", "source_of_new_queries"]


def source_of_new_queries(
    graph: Graph,
    k: int | None,
    queries: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    groups: Any = None,
) -> QuerySource:
    """Use the given queries, or else stand-ins. A query that is a stored row is never new.

    `groups` is the user's argument, which becomes the source's `.groups`.
    """
    if queries is None:
        return StandIns(graph, k, rng, n_jobs, groups=groups)
    source = QuerySource(graph, k, queries, n_jobs, groups)
    if (copies := stored_rows_among(source)) is None:
        return source
    rows, slots = copies
    if (stored := slots >= 0).mean() <= 0.5:
        return source.keeping(rows[~stored], int(stored.sum()))
    try:
        stand_ins = StandIns(graph, min(source.k, len(graph) - 1), rng, n_jobs, slots[stored])
    except NeedsQueriesError as error:
        raise NeedsQueriesError(
            f"{stored.sum():,} of the {len(stored):,} given are rows of the index, and "
            f"{error.reason}. Give vectors that it does not hold, or use graph_recall"
        ) from None
    stand_ins.groups = source.groups and source.groups.take(rows[stored])
    return stand_ins


def best_source(
    graph: Graph,
    k: int | None,
    queries: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    groups: Any = None,
) -> QuerySource:
    """Use queries if they are given or can be imitated, and otherwise the graph's own rows."""
    try:
        return source_of_new_queries(graph, k, queries, rng, n_jobs, groups)
    except NeedsQueriesError:
        if queries is not None and groups is not None:  # the labels are not those of the points
            raise
        return QuerySource(graph, k, None, n_jobs, groups)
