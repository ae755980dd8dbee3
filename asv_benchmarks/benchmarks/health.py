"""Recall without queries, diagnosis, tuning and repair."""

from typing import Any

import numpy as np

import graphprop as gp

from .audit import FashionIndex, K, ranked
from .best_settings import descend, narrowest_descent
from .data import Array, build_hnswlib, cached, load, saved, saved_hnswlib
from .timing import relative_time, seconds

EFS = (10, 20, 50, 100)


def faiss_hnsw(name: str, X: Array) -> gp.Graph:
    import faiss

    def build(path: str) -> None:
        faiss.write_index(gp.build(X, backend="faiss", factory="HNSW16").source, path)

    return gp.as_graph(saved(f"{name}.hnswflat", build))


def estimates_and_truth(graph: gp.Graph, queries: Array) -> list[tuple[gp.RecallResult, float]]:
    views = [graph.with_settings(ef=ef) for ef in EFS]
    return [
        (
            gp.query_recall(view, rng=0),
            gp.query_recall(view, queries=queries, samples=len(queries), rng=0).value,
        )
        for view in views
    ]


class RecallWithoutQueries:
    """Against all held-out queries, at ef from 10 to 100. sift10k played no part in the fit."""

    params = (["fashion", "mnist", "synopses", "sift10k"], ["hnswlib", "faiss"])
    param_names = ("data", "backend")
    unit = "points"

    def setup(self, name: str, backend: str) -> None:
        X, _, self.queries, _ = load(name)
        if backend == "faiss":
            self.graph = faiss_hnsw(name, X)
        else:
            self.graph = gp.as_graph(saved_hnswlib(name), metric="euclidean")

    def track_worst_error(self, name: str, backend: str) -> float:
        pairs = estimates_and_truth(self.graph, self.queries)
        assert all(estimate.low <= truth <= estimate.high for estimate, truth in pairs)
        return 100 * max(abs(estimate.value - truth) for estimate, truth in pairs)


class RecallUnderDrift:
    """Covertype in its own order, and Fashion-MNIST sorted by class."""

    params = ("covtype", "fashion")
    param_names = ("data",)
    unit = "intervals"

    def setup(self, name: str) -> None:
        X, y, self.queries, _ = load(name)

        def build(path: str) -> None:
            build_hnswlib(X[np.argsort(y, kind="stable")]).save_index(path)

        path = saved("sorted.hnswlib", build) if name == "fashion" else saved_hnswlib(name)
        self.graph = gp.as_graph(path, metric="euclidean")

    def track_intervals_that_miss(self, name: str) -> int:
        pairs = estimates_and_truth(self.graph, self.queries)
        assert all(estimate.drift for estimate, _ in pairs)
        return sum(not estimate.low <= truth <= estimate.high for estimate, truth in pairs)


class Diagnose:
    """A live hnswlib index of a million Gaussian points in 32 dimensions, on every core."""

    unit = "seconds"

    def setup(self) -> None:
        import hnswlib

        def build(path: str) -> None:
            X = np.random.default_rng(0).standard_normal((10**6, 32), np.float32)
            gp.build(X, ef_construction=16).source.save_index(path)

        self.index = hnswlib.Index("l2", 32)
        self.index.load_index(saved("million.hnswlib", build))

    def track_a_million_points(self) -> float:
        return seconds(lambda: gp.diagnose(self.index, rng=0))


class Tune(FashionIndex):
    params = (0.95, 0.99)
    param_names = ("target",)

    def tuned(self, target: float) -> Any:
        return gp.tune(self.index, target=target, rng=0, n_jobs=1)

    def track_time_over_build(self, target: float) -> float:
        return self.over_build(lambda: self.tuned(target))

    def track_query_time_over_cheapest(self, target: float) -> float:
        truth = cached(
            "fashion.query-neighbors", lambda: gp.exact_neighbors(self.X, self.queries, K)[0]
        )

        def search(ef: int) -> Array:
            self.index.set_ef(ef)
            return self.index.knn_query(self.queries, K)[0]

        chosen = cheapest = self.tuned(target).settings["ef"]
        while (search(cheapest - 1)[:, None] == truth[:, :, None]).sum() / truth.size >= target:
            cheapest -= 1 + cheapest // 20
        return relative_time(lambda: search(chosen), lambda: search(cheapest), rounds=2)


class RepairIndex(FashionIndex):
    def track_time_over_build(self) -> float:
        return self.over_build(lambda: gp.repair(self.index, rng=0, n_jobs=1))


class RepairRows:
    """From an NN-descent graph of recall 0.80 to 0.99, on Fashion-MNIST and one thread."""

    unit = "ratio"

    def setup(self) -> None:
        self.X = load("fashion").X
        self.truth = ranked("fashion", self.X)[:, :K]
        self.rows = cached("fashion.recall-80", self.poor_graph)

    def recall(self, rows: Array) -> float:
        return float((rows[:, None] == self.truth[:, :, None]).any(axis=2).mean())

    def descend(self, n_neighbors: int, **options: Any) -> Array:
        return descend(self.X, n_neighbors, **options)[:, 1 : K + 1]

    def poor_graph(self) -> Array:
        """Row by row, mix two short runs whose recalls lie on either side of 0.80."""
        worse, better = self.descend(K + 1, n_iters=1, n_trees=1), self.descend(K + 1, n_iters=3)
        share = (0.8 - self.recall(worse)) / (self.recall(better) - self.recall(worse))
        assert 0 < share < 1
        return np.where(np.random.default_rng(0).random((len(worse), 1)) < share, better, worse)

    def track_time_over_pynndescent(self) -> float:
        """The peer gets the smallest n_neighbors that reaches 0.99; finding it warms it up."""
        width = int(cached("fashion.descent-width", self.smallest_width))
        self.descend(width)

        def repair() -> Array:
            return gp.repair(gp.as_graph(self.rows, self.X), rng=0, n_jobs=1).repaired

        assert self.recall(repair()) >= 0.99
        return relative_time(repair, lambda: self.descend(width), rounds=2)

    def smallest_width(self) -> int:
        return narrowest_descent(
            self.X, range(K + 1, 60, 2), lambda rows: self.recall(rows[:, 1 : K + 1]) >= 0.99
        )
