"""Each peer at its best. Every benchmark takes a peer's settings from here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from .data import Array
from .timing import best_seconds

#: Beyond this, a k-d tree loses to brute force.
MOST_TREE_DIMENSIONS = 8

FaissSetting = dict[str, int]
#: By itself faiss turns to BLAS too late, and its blocks outgrow the cache in few dimensions.
FAISS_WITH_BLAS = [
    {
        "distance_compute_blas_threshold": 0,
        "distance_compute_blas_query_bs": queries,
        "distance_compute_blas_database_bs": points,
    }
    for queries, points in [(4096, 1024), (1024, 256)]
]
FAISS_WITHOUT_BLAS = {"distance_compute_blas_threshold": 2**31 - 1}
#: BLAS is over twice as fast from 50 queries on, so no trial of more needs the slow way.
MOST_QUERIES_WITHOUT_BLAS = 50
#: A trial spans several blocks of queries and of points.
TRIAL_QUERIES, TRIAL_POINTS = 2048, 8192


@contextmanager
def _faiss_set_to(setting: FaissSetting) -> Iterator[None]:
    """The settings are global, and graphprop's side of a race may search with faiss too."""
    import faiss

    before = {name: getattr(faiss.cvar, name) for name in setting}
    for name, value in setting.items():
        setattr(faiss.cvar, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(faiss.cvar, name, value)


@cache
def faiss_setting(n_queries: int, dim: int, k: int) -> FaissSetting:
    """Return the fastest setting of faiss's brute force, by a trial on one thread."""
    import faiss
    from threadpoolctl import threadpool_limits

    X = np.random.default_rng(0).standard_normal((TRIAL_POINTS + TRIAL_QUERIES, dim), np.float32)

    def search(setting: FaissSetting) -> None:
        with _faiss_set_to(setting):
            faiss.knn(X[TRIAL_POINTS:][:n_queries], X[:TRIAL_POINTS], k)

    settings = FAISS_WITH_BLAS + [FAISS_WITHOUT_BLAS] * (n_queries <= MOST_QUERIES_WITHOUT_BLAS)
    with threadpool_limits(1):
        times = best_seconds(*(partial(search, one) for one in settings), rounds=3)
    return settings[int(np.argmin(times))]


def with_faiss_at_best(work: Callable[..., Any], n_queries: int, dim: int, k: int) -> Any:
    """Return `work`, a brute-force search of this size, made to run under the fastest setting."""
    if n_queries == 1:  # the default is best, and changing a setting would take a share of the time
        return work
    return _faiss_set_to(faiss_setting(n_queries, dim, k))(work)


def scikit_learn_classifiers(k: int, n: int, dim: int, *, threads: bool = False) -> dict[str, Any]:
    """Return a `KNeighborsClassifier` for each setting that may be the fastest on such data."""
    from sklearn.neighbors import KNeighborsClassifier

    settings: dict[str, dict[str, Any]] = {}
    if dim <= MOST_TREE_DIMENSIONS:
        settings["k-d tree"] = {"algorithm": "kd_tree"}
        if threads:  # brute force takes every core unasked
            settings["k-d tree, threads"] = {"algorithm": "kd_tree", "n_jobs": -1}
    if dim > MOST_TREE_DIMENSIONS or n <= 10**4:
        settings["brute force"] = {"algorithm": "brute"}
    return {
        f"scikit-learn, {name}": KNeighborsClassifier(k, **setting)
        for name, setting in settings.items()
    }


def descend(X: Array, n_neighbors: int, **options: Any) -> Array:
    """Return pynndescent's graph, built on one thread. Each point leads its own row."""
    from pynndescent import NNDescent

    index = NNDescent(X, n_neighbors=n_neighbors, random_state=0, n_jobs=1, **options)
    return index.neighbor_graph[0]


def narrowest_descent(X: Array, widths: range, suffices: Callable[[Array], bool]) -> int:
    """Return the first n_neighbors that gives a good enough graph, or else the last."""
    return next((width for width in widths[:-1] if suffices(descend(X, width))), widths[-1])
