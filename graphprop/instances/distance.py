"""How far a graph is from being a k-NN graph."""

import numpy as np

from .._core.oracle import Meter
from .._utils.progress import short_steps
from ..audit import graph_recall
from ..graph import Graph, GraphLike, as_graph


def epsilon_distance(graph: GraphLike, k: int | None = None, *, n_jobs: int | None = None) -> float:
    """Return the edges that a k-NN graph needs and this one lacks, over d * n.

    d is the mean degree, taken as at least k. Every row meets every point, so the result is exact
    and the time is quadratic; `graph_recall` estimates 1 less this from a sample.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    float
    """
    graph = as_graph(graph)
    graph.refuse_partition("epsilon_distance")
    recall = graph_recall(graph, k, samples=len(graph), rng=0, n_jobs=n_jobs)
    needed = recall.k * len(graph)
    return round((1 - recall.value) * needed) / max(needed, _edge_count(graph))


def _edge_count(graph: Graph) -> int:
    """Count stored edges as a tester reads them: less self, repeats, padding and the deleted."""
    oracle, count = graph.oracle, 0
    if oracle is None:
        return 0
    for step in short_steps("counting edges", len(graph)):
        vertices = graph.slots_at(np.arange(step.start, step.stop))
        offsets, targets = oracle.read_neighbors(vertices, Meter())
        sources = np.repeat(vertices, np.diff(offsets))
        real = (targets >= 0) & (targets != sources)
        if graph.eligible is not None:
            real &= graph.eligible[targets]
        count += len(np.unique(sources[real] * oracle.size + targets[real]))
    return count
