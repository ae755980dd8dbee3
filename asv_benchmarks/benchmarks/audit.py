"""The tester and graph recall, beside faiss and beside the build."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import graphprop as gp

from .best_settings import with_faiss_at_best
from .data import Array, build_hnswlib, cached, load, loaded_hnswlib, saved_hnswlib
from .timing import relative_time

K = 10


def ranked(name: str, X: Array) -> Array:
    """Each point's K + 1 true neighbours."""
    return cached(f"{name}.neighbors", lambda: gp.exact_neighbors(X, None, K + 1)[0])


def with_recall_95(true_rows: Array) -> Array:
    """In half of the rows, swap a random neighbour for the next one out."""
    rng, rows = np.random.default_rng(0), true_rows[:, :K].copy()
    wrong = np.flatnonzero(rng.random(len(rows)) < 0.5)
    rows[wrong, rng.integers(K, size=len(wrong))] = true_rows[wrong, K]
    return rows


class RecallBenchmark:
    unit = "ratio"
    X: Array
    rows: Array

    def recall(self, samples: int = 1000, n_jobs: int = 1) -> gp.RecallResult:
        return gp.graph_recall(
            gp.as_graph(self.rows, self.X), samples=samples, rng=0, n_jobs=n_jobs
        )

    def over_faiss(self, samples: int, rounds: int = 5) -> float:
        import faiss

        faiss.omp_set_num_threads(1)
        queries = self.X[np.random.default_rng(0).choice(len(self.X), samples, replace=False)]
        peer = with_faiss_at_best(faiss.knn, *queries.shape, K + 1)
        return relative_time(
            lambda: self.recall(samples), lambda: peer(queries, self.X, K + 1), rounds=rounds
        )


class GraphRecall(RecallBenchmark):
    """1,000 samples of a stored graph, wrapping included."""

    params = ("fashion", "synopses", "gaussian")
    param_names = ("data",)

    def setup(self, name: str) -> None:
        self.X = load(name).X
        self.rows = with_recall_95(ranked(name, self.X))

    def time_recall(self, name: str) -> None:
        self.recall()

    def track_time_over_faiss(self, name: str) -> float:
        return self.over_faiss(1000)

    def track_two_threads_over_one(self, name: str) -> float:
        return relative_time(lambda: self.recall(n_jobs=2), self.recall, rounds=15)

    def track_extra_megabytes(self, name: str) -> float:
        """The peak for 10,000 samples. The core allocates through NumPy, which is traced."""
        tracemalloc.start()
        self.recall(10_000, n_jobs=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    track_extra_megabytes.unit = "MB"


class GraphRecallShapes(RecallBenchmark):
    """Gaussian points, which have no structure to exploit."""

    params = ([2, 8, 32, 128, 768, 3072], [50, 1000, 10_000])
    param_names = ("dim", "samples")

    def setup(self, dim: int, samples: int) -> None:
        n = 50_000 if dim <= 128 else 20_000
        self.X = np.random.default_rng(0).standard_normal((n, dim), np.float32)
        self.rows = with_recall_95(ranked(f"gaussian-{dim}", self.X))

    def track_time_over_faiss(self, dim: int, samples: int) -> float:
        return self.over_faiss(samples, rounds=1 if dim * samples > 10**6 else 5)


class FashionIndex:
    """CPU time on one thread, over that of hnswlib's build, which is timed beside it."""

    unit = "ratio"

    def setup(self, *params: Any) -> None:
        self.X, _, self.queries, _ = load("fashion")
        self.index = loaded_hnswlib("fashion", self.X.shape[1])

    def over_build(self, work: Callable[[], Any]) -> float:
        return relative_time(work, lambda: build_hnswlib(self.X), rounds=1, clock=time.process_time)


class CheckKnn(FashionIndex):
    """The mean of 20 seeds. At ef=30, epsilon is 0.005."""

    def setup(self) -> None:
        super().setup()
        self.path = saved_hnswlib("fashion")
        self.index.set_ef(30)

    def check(self, graph: Callable[[], Any], accepted: bool) -> float:
        def check_with_20_seeds() -> None:
            for seed in range(20):
                assert gp.check_knn(graph(), rng=seed, n_jobs=1).accepted is accepted

        return self.over_build(check_with_20_seeds) / 20

    def track_reject_wrapped_index(self) -> float:
        graph = gp.as_graph(self.index)
        return self.check(lambda: graph, accepted=False)

    def track_wrap_and_reject_live_index(self) -> float:
        return self.check(lambda: self.index, accepted=False)

    def track_wrap_and_reject_saved_index(self) -> float:
        options = {"metric": "euclidean", "settings": {"ef": 30}}
        return self.check(lambda: gp.as_graph(self.path, **options), accepted=False)

    def track_wrap_and_accept_exact_graph(self) -> float:
        rows = ranked("fashion", self.X)[:, :K]
        return self.check(lambda: gp.as_graph(rows, self.X), accepted=True)
