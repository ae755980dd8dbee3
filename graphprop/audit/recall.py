"""Recall of a graph's own rows, and of new queries."""

from typing import Any

import numpy as np

from .._core.typing import Seed
from ..graph import GraphLike, as_graph
from .choosing import source_of_new_queries
from .interval import StoppingRule
from .result import RecallResult
from .source import QuerySource
from .trial import measure_until


def graph_recall(
    graph: GraphLike,
    k: int | None = None,
    *,
    groups: Any = None,
    samples: int | None = None,
    margin: float = 0.01,
    threshold: float | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> RecallResult:
    """Estimate the share of stored points' true k nearest neighbours that the graph holds.

    For an index this flatters: new queries get less. See `query_recall`.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    groups : sequence, mapping or str, optional
        A label for each point, such as its tenant: in the order of `points`, by id, or as the name
        of one of the source's columns. The result's ``.groups`` then has each one's recall.
    samples : int, optional
        How many points to check, but at least one a group. It overrides `margin`.
    margin : float
        Sample until both ends of the interval are this close to the estimate. Without a
        threshold, a group's may be five times as far.
    threshold : float, optional
        Stop as soon as recall is known to reach this or to fall short of it. With `groups`, every
        group must reach it, and `confidence` holds for all of them together.
    confidence : float
        The least probability that the interval holds the true recall.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    RecallResult
    """
    rule = StoppingRule(samples, margin, threshold, confidence)
    graph = as_graph(graph)
    with graph.naming_points():
        return measure_until(
            QuerySource(graph, k, None, n_jobs, groups), rule, np.random.default_rng(rng)
        )


def query_recall(
    graph: GraphLike,
    k: int | None = None,
    *,
    queries: Any = None,
    groups: Any = None,
    samples: int | None = None,
    margin: float = 0.01,
    threshold: float | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> RecallResult:
    """Estimate the recall@k that an index gives to new queries.

    Parameters
    ----------
    graph : Graph or object
        An index, or anything else that can be searched.
    k : int, default=10
    queries : array, sparse matrix or path, optional
        Of shape (m, dim). They are taken as a sample of those to come, so the interval stays open
        even when all are used. Without them, or if they are rows of the index, stored points
        stand in, each hidden from its own search. The result is then ``.estimated``.
    groups : sequence, mapping or str, optional
        A label for each query. Without `queries`, one for each point, as in `graph_recall`.
    samples, margin, threshold, confidence, rng, n_jobs
        As in `graph_recall`.

    Returns
    -------
    RecallResult

    Raises
    ------
    InputError
        If there are no new `queries`, and no estimate without them would be honest.
    """
    rule = StoppingRule(samples, margin, threshold, confidence)
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    with graph.naming_points():
        return measure_until(
            source_of_new_queries(graph, k, queries, generator, n_jobs, groups), rule, generator
        )
