"""Each public function, beside what a user would do instead. All work runs on one thread.

A task takes the data and returns our call and its rivals, or raises NotImplementedError where it
would take too long.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import graphprop as gp

from ..best_settings import MOST_TREE_DIMENSIONS, descend, narrowest_descent
from ..data import Array, cached
from . import by_hand, commands, sources
from .by_hand import Race, Rivals
from .classifying import fit, fit_and_predict, from_graph, load, predict
from .inputs import Data, K
from .sources import Source, source_of

SAMPLES = 1000
ONE = {"rng": 0, "n_jobs": 1}


def exact_neighbors(count: int | None, metric: str, data: Data) -> Race:
    """`count` queries; None for every point."""
    X, (n, dim) = data.X, data.shape
    if count is None and dim > MOST_TREE_DIMENSIONS and n * n * dim > 4e11:
        raise NotImplementedError
    queries = None if count is None else data.queries[:count]
    rivals = by_hand.neighbors(X, X if queries is None else queries, K + (count is None), metric)
    return lambda: gp.exact_neighbors(X, queries, K, metric=metric, n_jobs=1), rivals


def _recall_by_hand(source: Source, data: Data, samples: int) -> Rivals:
    picked = np.random.default_rng(0).choice(len(data.X), samples, replace=False)

    def recall(truth: Array) -> float:
        if source.rows is not None:
            return by_hand.overlap(source.rows(picked), truth)
        return by_hand.overlap(source.opened()(data.X[picked], K + 1, source.effort), truth)

    return by_hand.with_truth(data.X, data.X[picked], K + 1, recall)


def graph_recall(source: Source, data: Data) -> Race:
    return (
        lambda: gp.graph_recall(source.wrapped(), K, samples=SAMPLES, **ONE),
        _recall_by_hand(source, data, SAMPLES),
    )


def check_knn(source: Source, data: Data) -> Race:
    """The same guarantee takes 461 rows."""
    return lambda: gp.check_knn(source.wrapped(), K, **ONE), _recall_by_hand(source, data, 461)


def query_recall(source: Source, data: Data, *, given: bool = True) -> Race:
    queries = data.queries[:SAMPLES]
    options = {"queries": queries if given else None, "samples": SAMPLES, **ONE}

    def recall(truth: Array) -> float:
        return by_hand.overlap(source.opened()(queries, K, source.effort), truth)

    return (
        lambda: gp.query_recall(source.wrapped(), K, **options),
        by_hand.with_truth(data.X, queries, K, recall),
    )


def query_recall_without_queries(source: Source, data: Data) -> Race:
    """The rival is handed the queries that it needs."""
    return query_recall(source, data, given=False)


def check_connected(source: Source, data: Data) -> Race:
    return lambda: gp.check_connected(source.wrapped(), rng=0), {"components": source.components}


def diagnose(source: Source, data: Data) -> Race:
    """The rival finds recall, duplicates and, where a user can see the links, components."""

    def facts(recall: Callable[[], float]) -> Any:
        rows = np.ascontiguousarray(data.X).view(f"V{data.X[0].nbytes}")
        return recall(), np.unique(rows), source.components and source.components()

    rivals = _recall_by_hand(source, data, 800)
    return (
        lambda: gp.diagnose(source.wrapped(), K, **ONE),
        {name: partial(facts, recall) for name, recall in rivals.items()},
    )


def tune(source: Source, data: Data) -> Race:
    queries = data.queries[:2000]

    def sweep(truth: Array) -> float:
        search = source.opened()
        return by_hand.lowest_passing(
            lambda effort: by_hand.overlap(search(queries, K, effort), truth) >= 0.95,
            source.lowest,
            4096,
        )

    return (
        lambda: gp.tune(source.wrapped(), K, queries=queries, **ONE),
        by_hand.with_truth(data.X, queries, K, sweep),
    )


def _descent_width(X: Array) -> int:
    """The least that reaches `repair`'s 0.99. It stops at 20, which can only flatter the peer."""
    truth = gp.exact_neighbors(X, X[:SAMPLES], K + 1)[0][:, 1:]
    return narrowest_descent(
        X, range(K + 1, 21, 3), lambda rows: by_hand.overlap(truth, rows[:SAMPLES, : K + 1]) >= 0.99
    )


def repair(source: Source, data: Data) -> Race:
    """The rival builds afresh: the index, or an exact graph, or pynndescent's."""
    X, (n, dim) = data.X, data.shape
    if source.rebuild is not None:
        rivals = {"rebuild": source.rebuild}
    elif n <= 10**4 or dim <= MOST_TREE_DIMENSIONS:
        rivals = by_hand.with_truth(X, X, K + 1, source.of_rows)
    else:
        width = int(cached(f"survey-{data.shape}.descent-width", lambda: _descent_width(X)))
        descend(X[:5000], width)  # compiles it
        rivals = {"pynndescent": lambda: source.of_rows(descend(X, width)[:, : K + 1])}
    return lambda: gp.repair(source.wrapped(), K, **ONE), rivals


def build(data: Data) -> Race:
    if data.shape.n > 10**5:
        raise NotImplementedError
    options = {"M": sources.M, "ef_construction": sources.EF_CONSTRUCTION, **ONE}
    return lambda: gp.build(data.X, **options), {"hnswlib": lambda: sources.build_hnswlib(data.X)}


def minimum_spanning_tree(data: Data) -> Race:
    from scipy.sparse import csgraph
    from scipy.spatial.distance import pdist, squareform

    if data.shape.n > 10**4:
        raise NotImplementedError
    return (
        lambda: gp.instances.minimum_spanning_tree(data.X),
        {"SciPy": lambda: csgraph.minimum_spanning_tree(squareform(pdist(data.X)))},
    )


def _through(task: Callable[[Source, Data], Race], *makers: Any) -> dict[str, Any]:
    def race(make: Any, data: Data) -> Race:
        return task(source_of(make, data), data)

    return {f"{task.__name__}/{make.__name__}": partial(race, make) for make in makers}


METRICS = ("euclidean", "cosine", "inner_product", "manhattan")
EVERY_SOURCE = (*sources.STORED, *sources.INDEXES)
WITH_SETTINGS = [make for make in sources.INDEXES if make is not sources.search_callable]
REPLAYED = [make for make in WITH_SETTINGS if make is not sources.nmslib_file]

#: Named "row/variant". The table shows the worst variant of each row.
TASKS: dict[str, Callable[[Data], Race]] = {
    **{f"exact_neighbors, one query/{m}": partial(exact_neighbors, 1, m) for m in METRICS},
    **{f"exact_neighbors, 300 queries/{m}": partial(exact_neighbors, 300, m) for m in METRICS},
    "exact_neighbors, every point/euclidean": partial(exact_neighbors, None, "euclidean"),
    **_through(graph_recall, *EVERY_SOURCE),
    **_through(query_recall, *sources.INDEXES),
    **_through(query_recall_without_queries, *REPLAYED),
    **_through(check_knn, *EVERY_SOURCE),
    **_through(check_connected, *sources.STORED),
    **_through(diagnose, *EVERY_SOURCE),
    **_through(tune, *WITH_SETTINGS),
    **_through(repair, sources.array, sources.networkx, sources.hnswlib, sources.faiss_hnsw),
    "build/hnswlib": build,
    "minimum_spanning_tree/euclidean": minimum_spanning_tree,
    "fit/euclidean": fit,
    **_through(from_graph, sources.array, sources.hnswlib),
    "load/euclidean": load,
    **{f"predict, a batch/{m}": partial(predict, m, False) for m in METRICS},
    **{f"predict, one query/{m}": partial(predict, m, True) for m in METRICS},
    "fit and predict, adaptive/euclidean": partial(fit_and_predict, "adaptive"),
    "fit and predict, exact/euclidean": partial(fit_and_predict, "exact"),
    **{f"command {name}/file": race for name, race in commands.COMMANDS.items()},
}
