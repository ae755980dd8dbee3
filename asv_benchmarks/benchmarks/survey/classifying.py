"""The survey's tasks for the classifier."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import graphprop as gp

from ..data import Array, saved
from . import by_hand, sources
from .by_hand import Race
from .inputs import Data
from .sources import Source


def _classifier(metric: str = "euclidean", **params: Any) -> Any:
    return gp.CutClassifier(metric=metric, n_jobs=1, random_state=0, **params)


def _scikit_learn(data: Data, metric: str = "euclidean") -> Any:
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(1, metric=metric).fit(data.X, data.y)


@cache
def fitted(data: Data, metric: str) -> Any:
    return _classifier(metric).set_params(n_jobs=None).fit(data.X, data.y).set_params(n_jobs=1)


def fit(data: Data) -> Race:
    """The rival builds an index: hnswlib's at its defaults or, in few dimensions, a k-d tree."""
    if data.shape.is_slow_to_build:
        raise NotImplementedError
    if data.shape.dim <= by_hand.MOST_TREE_DIMENSIONS:
        rivals = {"scikit-learn": lambda: _scikit_learn(data)}
    else:
        rivals = {"hnswlib": lambda: sources.build_hnswlib(data.X, 16, 200)}
    return lambda: _classifier().fit(data.X, data.y), rivals


def fit_and_predict(strategy: str, data: Data) -> Race:
    if data.shape.is_slow_to_build and strategy != "exact":
        raise NotImplementedError
    queries = data.queries
    return (
        lambda: _classifier(strategy=strategy).fit(data.X, data.y).predict(queries),
        {"scikit-learn": lambda: _scikit_learn(data).predict(queries)},
    )


def _flat_index(X: Array, metric: str) -> Any:
    import faiss

    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    factory = "L2norm,Flat" if metric == "cosine" else "Flat"
    index = faiss.index_factory(X.shape[1], factory, kind.get(metric, faiss.METRIC_INNER_PRODUCT))
    index.add(X)
    return index


def _rival_classifiers(data: Data, metric: str) -> dict[str, Callable[[Array], Array]]:
    """hnswlib runs at the lowest ef within 0.2 points of our agreement, or of its own best."""
    import hnswlib
    from scipy.spatial import KDTree

    X, y, sample = data.X, data.y, data.queries[:1000]
    rivals = {}
    if data.shape.dim <= by_hand.MOST_TREE_DIMENSIONS and metric in ("euclidean", "manhattan"):
        tree, power = KDTree(X), 1 if metric == "manhattan" else 2
        rivals["k-d tree"] = lambda queries: y[tree.query(queries, p=power)[1]]
    elif len(X) <= 10**4 or metric != "euclidean":
        flat = _flat_index(X, metric)
        rivals["faiss"] = lambda queries: y[flat.search(queries, 1)[1][:, 0]]
    if metric == "manhattan":
        return rivals
    exact = y[gp.exact_neighbors(X, sample, 1, metric=metric)[0][:, 0]]
    path = saved(
        f"survey-{data.shape}.{metric}.hnswlib",
        lambda to: gp.build(X, metric=metric, ef_construction=100).source.save_index(to),
    )
    space = {"euclidean": "l2", "inner_product": "ip"}.get(metric, metric)
    index = hnswlib.Index(space, X.shape[1])
    index.load_index(path)

    def vote(queries: Array) -> Array:
        return y[index.knn_query(queries, 1, num_threads=1)[0][:, 0]]

    def agreement(ef: int) -> float:
        index.set_ef(ef)
        return float(np.mean(vote(sample) == exact))

    wanted = min(np.mean(fitted(data, metric).predict(sample) == exact), agreement(256)) - 0.002
    index.set_ef(by_hand.lowest_passing(lambda ef: agreement(ef) >= wanted, 1, 256))
    return {**rivals, "hnswlib": vote}


def predict(metric: str, one_by_one: bool, data: Data) -> Race:
    if metric != "euclidean" and data.shape.n > 10**5:
        raise NotImplementedError
    count = 200 if one_by_one or metric == "manhattan" else 2000
    batches = data.queries[:count, None] if one_by_one else data.queries[None, :count]

    def run(classify: Callable[[Array], Array]) -> Callable[[], Any]:
        return lambda: [classify(batch) for batch in batches]

    rivals = {name: run(rival) for name, rival in _rival_classifiers(data, metric).items()}
    return run(fitted(data, metric).predict), rivals


def from_graph(source: Source, data: Data) -> Race:
    """The rival builds the index that a vote would need."""
    if data.shape.is_slow_to_build:
        raise NotImplementedError
    return (
        lambda: gp.CutClassifier.from_graph(source.wrapped(), data.y, n_jobs=1, random_state=0),
        {"hnswlib": lambda: sources.build_hnswlib(data.X)},
    )


def load(data: Data) -> Race:
    folder, index = tempfile.TemporaryDirectory(), sources.hnswlib_path(data)
    fitted(data, "euclidean").save(Path(folder.name, "model"))
    return (
        lambda: gp.CutClassifier.load(Path(folder.name, "model")),
        {"hnswlib": lambda: sources.load_hnswlib(index, data.shape.dim)},
    )
