"""The survey's tasks for the classifier."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import graphprop as gp

from ..best_settings import MOST_TREE_DIMENSIONS, scikit_learn_classifiers, with_faiss_at_best
from ..data import Array, saved
from . import by_hand, sources
from .by_hand import Race
from .inputs import Data
from .sources import Source


def _classifier(metric: str = "euclidean", **params: Any) -> Any:
    return gp.CutClassifier(metric=metric, n_jobs=1, random_state=0, **params)


@cache
def fitted(data: Data, metric: str) -> Any:
    return _classifier(metric).set_params(n_jobs=None).fit(data.X, data.y).set_params(n_jobs=1)


def fit(data: Data) -> Race:
    """The rival builds an index: hnswlib's at its defaults or, in few dimensions, a k-d tree."""
    if data.shape.is_slow_to_build:
        raise NotImplementedError
    if data.shape.dim <= MOST_TREE_DIMENSIONS:
        tree = scikit_learn_classifiers(1, *data.shape)["scikit-learn, k-d tree"]
        rivals = {"scikit-learn": lambda: tree.fit(data.X, data.y)}
    else:
        rivals = {"hnswlib": lambda: sources.build_hnswlib(data.X, 16, 200)}
    return lambda: _classifier().fit(data.X, data.y), rivals


def fit_and_predict(strategy: str, data: Data) -> Race:
    if data.shape.is_slow_to_build and strategy != "exact":
        raise NotImplementedError

    def run(model: Any) -> Array:
        return model.fit(data.X, data.y).predict(data.queries)

    peers = scikit_learn_classifiers(1, *data.shape)
    rivals = {name: partial(run, model) for name, model in peers.items()}
    return lambda: run(_classifier(strategy=strategy)), rivals


def _flat_index(X: Array, metric: str) -> Any:
    import faiss

    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    factory = "L2norm,Flat" if metric == "cosine" else "Flat"
    index = faiss.index_factory(X.shape[1], factory, kind.get(metric, faiss.METRIC_INNER_PRODUCT))
    index.add(X)
    return index


def _hnswlib_vote(index: Any, y: Array, queries: Array) -> Array:
    return y[index.knn_query(queries, 1, num_threads=1)[0][:, 0]]


def matched_hnswlib(data: Data, metric: str) -> tuple[Any, str]:
    """Return an index, and its file. It is built as in `fit`'s race.

    Its ef is the lowest within 0.2 points of our agreement, or of its own best.
    """
    import hnswlib

    X, y, sample = data.X, data.y, data.queries[:1000]
    exact = y[gp.exact_neighbors(X, sample, 1, metric=metric)[0][:, 0]]
    path = saved(
        f"survey-{data.shape}.{metric}-200.hnswlib",
        lambda to: gp.build(X, metric=metric, M=16, ef_construction=200).source.save_index(to),
    )
    space = {"euclidean": "l2", "inner_product": "ip"}.get(metric, metric)
    index = hnswlib.Index(space, X.shape[1])
    index.load_index(path)

    def agreement(ef: int) -> float:
        index.set_ef(ef)
        return float(np.mean(_hnswlib_vote(index, y, sample) == exact))

    wanted = min(np.mean(fitted(data, metric).predict(sample) == exact), agreement(256)) - 0.002
    index.set_ef(by_hand.lowest_passing(lambda ef: agreement(ef) >= wanted, 1, 256))
    return index, path


def _rival_classifiers(data: Data, metric: str, batch: int) -> dict[str, Callable[[Array], Array]]:
    from scipy.spatial import KDTree

    X, y, rivals = data.X, data.y, {}
    has_tree = data.shape.dim <= MOST_TREE_DIMENSIONS and metric in ("euclidean", "manhattan")
    if has_tree:
        tree, power = KDTree(X), 1 if metric == "manhattan" else 2
        rivals["k-d tree"] = lambda queries: y[tree.query(queries, p=power)[1]]
    if len(X) <= 10**4 or not (has_tree or metric == "euclidean"):
        search = with_faiss_at_best(_flat_index(X, metric).search, batch, data.shape.dim, 1)
        rivals["faiss"] = lambda queries: y[search(queries, 1)[1][:, 0]]
    if metric != "manhattan":
        rivals["hnswlib"] = partial(_hnswlib_vote, matched_hnswlib(data, metric)[0], y)
    return rivals


def predict(metric: str, one_by_one: bool, data: Data) -> Race:
    if metric != "euclidean" and data.shape.n > 10**5:
        raise NotImplementedError
    count = 200 if one_by_one or metric == "manhattan" else 2000
    batches = data.queries[:count, None] if one_by_one else data.queries[None, :count]

    def run(classify: Callable[[Array], Array]) -> Callable[[], Any]:
        return lambda: [classify(batch) for batch in batches]

    peers = _rival_classifiers(data, metric, batches.shape[1])
    rivals = {name: run(peer) for name, peer in peers.items()}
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
