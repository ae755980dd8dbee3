"""`exact_neighbors`."""

import os
from typing import Any

import numpy as np

from .._core.typing import Array, Floats, Metric, Slots
from .._utils.validation import as_count, thread_count
from ..errors import InputError
from ..formats import read_vectors, recorded_metric
from ..graph.metrics import check_metric
from ..graph.points import as_queries, hold_points
from ..graph.spaces import make_space
from ..graph.streams import is_stream, read_stream
from .direct import FEWEST_IN_A_BATCH
from .scanner import Scanner


def exact_neighbors(
    points: Any, queries: Any, k: int, *, metric: Metric | None = None, n_jobs: int | None = None
) -> tuple[Slots, Floats]:
    """Find the k nearest points of each query, as float64 brute force would.

    Parameters
    ----------
    points : array, sparse matrix, Dask array or path, of shape (n, dim)
        Or an iterable of ``(ids, vectors)`` blocks, whose ids the result then holds.
    queries : array, sparse matrix or path, of shape (m, dim), or None
        None asks for the neighbours of every point, itself left out. With
        ``metric="precomputed"``, each query is its row of distances to the n points.
    k : int
        How many neighbours a query gets.
    metric : str or callable, optional
        Euclidean, unless `points` is a file that records another.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    ids : array of shape (m, k)
        Rows of `points`, nearest first. Ties break by row.
    distances : array of shape (m, k)
        In float64. Euclidean distances are not squared.
    """
    if type(points) is not np.ndarray and isinstance(points, (str, os.PathLike)):
        metric = metric or recorded_metric(points)
        points = read_vectors(points, option="graphprop.formats.read_vectors(key=)")
    metric, k = check_metric("euclidean" if metric is None else metric), as_count("k", k)
    if is_stream(points):
        vectors, ids = read_stream(points)
        rows, distances = exact_neighbors(vectors, queries, k, metric=metric, n_jobs=n_jobs)
        return ids.of(rows), distances
    space = make_space(hold_points(points), metric)
    most = space.size - (queries is None)
    if k > most:
        raise InputError(f"k={k} is too large for {space.size} points: the largest is {most}")
    if queries is not None and metric == "precomputed":
        return smallest(np.asarray(as_queries(queries, space.size)), k)
    if queries is not None:
        queries = as_queries(queries, space.dim)
    return search_all(Scanner(space, None, thread_count(n_jobs)), queries, k)


def search_all(scanner: Scanner, queries: Array | None, k: int) -> tuple[Slots, Floats]:
    """Scan for any number of checked queries; None stands for the stored points."""
    space = scanner.space
    if queries is not None and len(queries) <= FEWEST_IN_A_BATCH:
        return scanner.nearest(space.query_probes(queries), k)
    order = scanner.plan_for_all(k)[0] if queries is None else np.arange(len(queries))
    ids, distances = np.empty((len(order), k), np.int64), np.empty((len(order), k))
    for batch in scanner.batches(len(order), k):
        rows = order[batch] if queries is None else batch
        asked = (
            space.as_queries(order[batch])
            if queries is None
            else space.query_probes(queries[batch])
        )
        ids[rows], distances[rows] = scanner.nearest(asked, k, total=len(order))
    return ids, distances


def smallest(table: Array, k: int) -> tuple[Slots, Floats]:
    """Return the columns and values of each row's k smallest entries. Ties break by column."""
    rows, columns = np.nonzero(table <= np.partition(table, k - 1)[:, k - 1 : k])
    order = np.lexsort((table[rows, columns], rows))
    picked = order[np.searchsorted(rows, np.arange(len(table)))[:, None] + np.arange(k)]
    return columns[picked], table[rows[picked], columns[picked]].astype(np.float64)
