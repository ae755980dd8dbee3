"""Recall of a graph's own rows, and of new queries."""

from typing import Any

import numpy as np

from .._typing import Seed
from ..graph import GraphLike, as_graph
from .interval import StoppingRule, sample_mean
from .replay import StandIns, query_reader
from .result import RecallResult
from .rows import Reader
from .tally import Tally, Truth


def graph_recall(
    graph: GraphLike,
    k: int | None = None,
    *,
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
    samples : int, optional
        How many points to check. It overrides `margin`.
    margin : float
        Sample until both ends of the interval are this close to the estimate.
    threshold : float, optional
        Stop as soon as recall is known to reach this or to fall short of it.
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
        return _estimate(Reader(graph, k, None, n_jobs), rule, np.random.default_rng(rng))


def query_recall(
    graph: GraphLike,
    k: int | None = None,
    *,
    queries: Any = None,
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
        even when all are used. Without them, stored points stand in: an HNSW search is replayed
        with the point hidden, and the interval allows for that method's bias.
    samples, margin, threshold, confidence, rng, n_jobs
        As in `graph_recall`.

    Returns
    -------
    RecallResult

    Raises
    ------
    InputError
        If there are no `queries`, and no estimate without them would be honest.
    """
    rule = StoppingRule(samples, margin, threshold, confidence)
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    with graph.naming_points():
        return _estimate(query_reader(graph, k, queries, generator, n_jobs), rule, generator)


def _estimate(reader: Reader, rule: StoppingRule, rng: np.random.Generator) -> RecallResult:
    tally = Tally(reader, Truth(reader) if isinstance(reader, StandIns) else None)
    estimate = sample_mean(
        tally.measure,
        reader.size,
        rule,
        rng,
        whole_population=tally.kind == "graph",
        correct=tally.correct,
    )
    return tally.result(estimate, rule)
