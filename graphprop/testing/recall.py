"""An assertion for a test suite that guards an index."""

from typing import Any

import numpy as np

from .._core.typing import Seed
from ..audit import RecallResult, graph_recall, query_recall
from ..graph import GraphLike, as_graph
from ..health import diagnose


def assert_recall(
    graph: GraphLike,
    k: int | None = None,
    *,
    at_least: float = 0.95,
    queries: Any = None,
    groups: Any = None,
    margin: float = 0.005,
    confidence: float = 0.95,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> RecallResult:
    """Fail, with a diagnosis, unless recall is shown to reach `at_least`.

    An index is held to its query recall, and a bare graph to its graph recall.

    Parameters
    ----------
    graph : Graph, or anything that `as_graph` takes without options
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    at_least : float
        The recall to reach.
    queries : array or path, optional
        A sample of the queries to come, as for `query_recall`.
    groups : sequence, mapping or str, optional
        A label for each query, or else for each point. Every group must then reach `at_least`.
    margin : float
        Give up, undecided, once both ends of the interval are this close to the estimate.
    confidence : float
        The least probability that the interval holds the true recall.
    rng : int or numpy.random.Generator, optional
        Fixed by default, so that a test does not flicker.
    n_jobs : int, optional
        Threads; by default every core.

    Returns
    -------
    RecallResult

    Raises
    ------
    AssertionError
        If recall falls short or stays undecided. The message holds the diagnosis.
    """
    __tracebackhide__ = True
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    options: dict[str, Any] = {"threshold": at_least, "margin": margin, "confidence": confidence}
    options |= {"groups": groups, "rng": generator, "n_jobs": n_jobs}
    if graph.is_index or queries is not None:
        result = query_recall(graph, k, queries=queries, **options)
    else:
        result = graph_recall(graph, k, **options)
    if result.passed:
        return result
    lines = [str(result)]
    if result.passed is None and not result.needs_points:
        lines.append("An undecided check fails: give more queries or a smaller margin.")
    if graph.partition is None:
        findings = diagnose(graph, k, queries=queries, rng=generator, n_jobs=n_jobs).findings
        lines += [f"- {finding}" for finding in findings]
    for row in result.worst[:3]:
        lines.append(f"Row {row.id!r} has recall {row.recall:g}; it lacks {list(row.missing[:5])}.")
    raise AssertionError("\n".join(lines))
