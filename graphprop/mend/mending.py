"""`repair`."""

from typing import Any

import numpy as np

from .._core.typing import Seed
from .._utils.validation import as_number
from ..errors import InputError
from ..graph import GraphLike, as_graph
from .graphs import repair_graph
from .indexes import repair_index
from .result import Repair


def repair(
    graph: GraphLike,
    k: int | None = None,
    *,
    target: float = 0.99,
    queries: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Repair:
    """Return a mended copy of a graph or index. The original is never touched.

    A k-NN graph gets k neighbours a point, with a recall of at least `target` at 95% confidence;
    a target of 1 makes it exact. No row loses a true neighbour. With no `k`, a graph that is
    undirected, or whose rows differ in length, only gains edges.

    An hnswlib or faiss HNSW index is relinked so that no live point is unreachable and searches
    escape groups of duplicates. A change that lowers its recall is not kept. Recall beyond that
    is a matter for `tune`.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    target : float
        For a k-NN graph, the recall to reach.
    queries : array or path, optional
        For an index, the vectors on which to check it. By default stored points stand in.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Repair
    """
    target = as_number("target", target, 0, 1, ends="(]")
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    graph.refuse_partition("repair")
    if graph.allowed is not None:
        raise InputError("repair mends the whole graph: wrap it without `allowed`")
    with graph.naming_points():
        if graph.is_index:
            return repair_index(graph, k, queries, generator, n_jobs)
        if queries is not None:
            raise InputError("a k-NN graph is mended for its own points, so it takes no queries")
        return repair_graph(graph, k, target, generator, n_jobs)
