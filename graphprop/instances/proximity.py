"""The classical proximity graphs, from the table of all distances. Each edge runs both ways."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial.distance import pdist, squareform

from .._core.typing import Array, Floats, Mask, Metric
from .._utils.progress import short_steps
from .._utils.validation import as_points, one_of, require_finite
from ..errors import InputError
from ..graph.spaces import make_space
from .instance import Instance

SCIPY_METRICS: dict[str, Any] = {
    "euclidean": "euclidean",
    "cosine": "cosine",
    "manhattan": "cityblock",
}
MAX_POINTS = 20_000  # their table takes 3.2 GB
ROUNDING = 1e-12  # a point on the rim of an edge's region does not block it
MOST_BLOCKERS_AT_ONCE = 128  # bounds the table of detours that is held at a time


def relative_neighborhood_graph(points: Any, *, metric: Metric = "euclidean") -> Instance:
    """Join two points unless a third is strictly closer to both than they are to each other.

    Parameters
    ----------
    points : array of shape (n, dim)
        At most 20,000 of them.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed" or a symmetric function of two vectors.

    Returns
    -------
    Instance
    """
    points, table = _distance_table(points, metric)
    return _undirected(*_unblocked_pairs(table, np.maximum), points, metric)


def gabriel_graph(points: Any, *, metric: Metric = "euclidean") -> Instance:
    """Join u and v unless some w has d(u, w)**2 + d(w, v)**2 < d(u, v)**2.

    The parameters are those of `relative_neighborhood_graph`.
    """
    points, table = _distance_table(points, metric)
    return _undirected(*_unblocked_pairs(np.square(table, out=table), np.add), points, metric)


def minimum_spanning_tree(points: Any, *, metric: Metric = "euclidean") -> Instance:
    """Join all points by the edges of least total length.

    The parameters are those of `relative_neighborhood_graph`.
    """
    points, table = _distance_table(points, metric)
    pairs = _unblocked_pairs(table, np.maximum)  # every such tree lies among these
    # Ranks give the same tree as lengths, and scipy would take a length of 0 for no edge.
    ranks = np.unique(table[pairs], return_inverse=True)[1] + 1.0
    starts, ends = (side.astype(np.int32) for side in pairs)  # SciPy 1.13 takes no others
    edges = coo_array((ranks, (starts, ends)), shape=table.shape)
    tree = csgraph.minimum_spanning_tree(edges).tocoo()
    return _undirected(tree.row, tree.col, points, metric)


def _distance_table(points: Any, metric: Metric) -> tuple[Array, Floats]:
    """Return the points, and their distances scaled to at most 1."""
    if not callable(metric):
        one_of("metric", metric, (*SCIPY_METRICS, "precomputed"))
    points = as_points(points)
    if not 2 <= len(points) <= MAX_POINTS:
        raise InputError(f"a proximity graph takes 2 to {MAX_POINTS:,} points, got {len(points):,}")
    if metric == "precomputed":
        make_space(points, metric)  # refuses a matrix that is not square
        table = points.astype(np.float64)
        np.fill_diagonal(table, 0)
        if not np.allclose(require_finite(table, "distances"), table.T, atol=0):
            raise InputError("precomputed distances must be symmetric")
    else:
        vectors = require_finite(points, "points").astype(np.float64)
        table = squareform(pdist(vectors, metric if callable(metric) else SCIPY_METRICS[metric]))
    if require_finite(table, "distances").min() < 0:
        raise InputError("a proximity graph needs distances that are not negative")
    table /= table.max() or 1
    return points, table


def _unblocked_pairs(table: Floats, detour: np.ufunc) -> tuple[Array, Array]:
    """Return the pairs u < v for which no w has detour(table[u, w], table[w, v]) < table[u, v]."""
    unblocked = ~np.eye(len(table), dtype=bool)
    for step in short_steps("linking", len(table)):
        for u in range(step.start, step.stop):
            _strike_blocked(u, table, detour, unblocked)
    firsts, seconds = np.nonzero(np.triu(unblocked))
    return firsts, seconds


def _strike_blocked(u: int, table: Floats, detour: np.ufunc, unblocked: Mask) -> None:
    """The points nearest to u block most of its pairs, so try them first."""
    lengths, limits = table[u], table[u] * (1 - ROUNDING)
    blockers, pending, start = np.argsort(lengths), np.flatnonzero(unblocked[u]), 0
    while len(pending) and start < len(table):
        tried = blockers[start : start + min(start + 4, MOST_BLOCKERS_AT_ONCE)]
        shortest = detour(lengths[tried, None], table[tried[:, None], pending]).min(axis=0)
        blocked = shortest < limits[pending]
        unblocked[u, pending[blocked]] = unblocked[pending[blocked], u] = False
        # A point that blocks from farther out is nearer to the other end, which will find it.
        reach = detour(lengths[tried[-1]], lengths[tried[-1]])
        pending, start = pending[~blocked & (limits[pending] > reach)], start + len(tried)


def _undirected(firsts: Array, seconds: Array, points: Array, metric: Metric) -> Instance:
    half = coo_array((np.ones(len(firsts)), (firsts, seconds)), shape=(len(points), len(points)))
    return Instance((half + half.T).tocsr(), points, metric)
