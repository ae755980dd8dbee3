"""Data larger than memory, Dask's overhead, sparse points, and growth at ten times the size."""

import mmap
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import graphprop as gp

from .confined import cap_memory, cgroup, evict, in_child, usage
from .data import CACHE, Array, load, loaded_hnswlib, saved_hnswlib
from .timing import best_seconds, relative_time, seconds

DIM, K, GROUP = 128, 10, 20
BLOCK = 50_000


def grouped_files(n: int) -> tuple[Path, Path]:
    """Return the files of an n x 128 float32 set and of a graph on it with recall 0.95.

    Points lie in far-apart groups of 20, scattered through the file, so that each one's true
    neighbours are known without a search.
    """
    graph_path, points_path = (CACHE / f"grouped-{n}.{part}.npy" for part in ("graph", "points"))
    if graph_path.exists():
        return graph_path, points_path
    CACHE.mkdir(parents=True, exist_ok=True)
    rng, groups, draft = np.random.default_rng(0), n // GROUP, graph_path.with_suffix(".part")
    points = np.lib.format.open_memmap(points_path, "w+", np.float32, (GROUP * groups, DIM))
    graph = np.lib.format.open_memmap(draft, "w+", np.int32, (GROUP * groups, K))
    for first in range(0, groups, BLOCK // GROUP):
        count = min(BLOCK // GROUP, groups - first)
        members = rng.random((count, GROUP, DIM), np.float32)
        products = members.astype(float) @ members.astype(float).transpose(0, 2, 1)
        ranked = np.argsort(np.einsum("gii->gi", products)[:, None] - 2 * products)[..., 1:]
        chosen = ranked[..., :K].copy()
        chosen[:, ::2, -1] = ranked[:, ::2, -1]
        ids = first + np.arange(count)[:, None] + groups * np.arange(GROUP)
        points[ids] = members + 4 * rng.random((count, 1, DIM), np.float32)
        graph[ids] = ids[:, :1, None] + groups * chosen
    draft.replace(graph_path)
    return graph_path, points_path


def audit_from_disk(n: int, capped: bool) -> tuple[Any, dict[str, float]]:
    files = grouped_files(n)
    for path in files:
        evict(path)
    if capped:
        cap_memory(files[1].stat().st_size // 4)
    with usage() as used:
        graph = gp.as_graph(*files)
        results = gp.graph_recall(graph, rng=0), gp.check_knn(graph, rng=0)
    passes = results[0].cost.queries // n
    return results, {**used, "passes": passes, "size": files[1].stat().st_size}


class LargerThanMemory:
    """Graph recall and the tester from a cold start, capped at a quarter of the points' size."""

    params = ([1_000_000, 10_000_000],)
    param_names = ("n",)
    timeout = 3600

    def setup(self, n: int) -> None:
        cgroup()
        free, _ = in_child(audit_from_disk, n, False)
        capped, self.figures = in_child(audit_from_disk, n, True)
        assert capped == free

    def track_seconds(self, n: int) -> float:
        return self.figures["seconds"]

    def track_private_megabytes(self, n: int) -> float:
        return self.figures["private"] / 1e6

    def track_bytes_read_over_one_read_a_round(self, n: int) -> float:
        return self.figures["read"] / self.figures["size"] / self.figures["passes"]


def mapping_of(array: Any) -> mmap.mmap:
    while not isinstance(array, mmap.mmap):
        array = array.base
    return array


def mapped_classifier(name: str, **params: Any) -> tuple[Any, Path, Array]:
    path = CACHE / f"{name}.{params.get('strategy', 'adaptive')}.model"
    if not path.exists():
        graph = gp.as_graph(saved_hnswlib(name), metric="euclidean")
        gp.CutClassifier.from_graph(graph, load(name).y, random_state=0, **params).save(path)
    model = gp.CutClassifier.load(path, mmap=True).set_params(n_jobs=1)
    return model.predict, path, model._fitted.model.state["points"]


def mapped_hnswlib(name: str) -> tuple[Any, Path, Array]:
    """hnswlib cannot map its file, so its search at ef=10 is replayed on the mapped records.

    That reads the pages which it would swap in, one at a time.
    """
    from graphprop._core.walk.search import Searcher

    path, data = saved_hnswlib(name), load(name)
    graph = gp.as_graph(path, metric="euclidean")
    searcher = Searcher(graph.space, list(graph.layers.layers), graph.layers.entry, None)

    def nearest(queries: Array) -> Array:
        return graph.ids.of(
            searcher.search(graph.space.query_probes(queries), 1, beam=10)[0].ravel()
        )

    trial = data.X_test[:500]
    theirs = loaded_hnswlib(name, trial.shape[1]).knn_query(trial)[0].ravel()
    assert (data.X[nearest(trial)] == data.X[theirs]).all(axis=1).mean() > 0.98  # twins may swap
    mapping_of(graph.space.points).madvise(mmap.MADV_RANDOM)
    return lambda queries: data.y[nearest(queries)], path, graph.space.points


CLASSIFIERS = {
    "adaptive": mapped_classifier,
    "hnsw, stop_layer=1": partial(mapped_classifier, strategy="hnsw", stop_layer=1),
    "hnswlib": mapped_hnswlib,
}


def classify_from_disk(name: str, classifier: str, share: int) -> dict[str, float]:
    """Answer queries one at a time: up to 3 s of them to warm the cache, then 500 that count."""
    predict, path, mapped = CLASSIFIERS[classifier](name)
    data = load(name)
    queries, error = data.X_test[:, None], np.mean(predict(data.X_test) != data.y_test)
    mapping_of(mapped).madvise(mmap.MADV_DONTNEED)  # or what loading touched would be free
    evict(path)
    cap_memory(saved_hnswlib(name).stat().st_size // share)
    deadline = time.monotonic() + 3
    for query in queries[:-500]:
        if time.monotonic() < deadline:
            predict(query)
    with usage() as used:
        found = [predict(query) for query in queries[-500:]]
    return {
        "bytes": used["read"] / len(found),
        "microseconds": 1e6 * used["seconds"] / len(found),
        "error": float(error),
    }


class LowMemoryClassifier:
    """The classifier paper's experiment: memory is a quarter, or a half, of hnswlib's index."""

    params = (("fashion", "synopses"), tuple(CLASSIFIERS), (4, 2))
    param_names = ("data", "classifier", "share")

    def setup(self, name: str, classifier: str, share: int) -> None:
        cgroup()
        load(name)
        self.figures = in_child(classify_from_disk, name, classifier, share)

    def track_bytes_read_a_query(self, *_: Any) -> float:
        return self.figures["bytes"]

    def track_microseconds_a_query(self, *_: Any) -> float:
        return self.figures["microseconds"]

    def track_error_rate(self, *_: Any) -> float:
        return self.figures["error"]


def dask_seconds(samples: int = 30_000, n: int = 4_000_000) -> tuple[float, float]:
    """Time one graph recall on two threads, and on two workers that hold the points."""
    import dask.array
    from distributed import Client, LocalCluster, wait

    rows, points = (np.load(path, mmap_mode="r") for path in grouped_files(n))
    path, results = points.filename, []

    def recall(points: Any) -> None:
        results.append(gp.graph_recall(gp.as_graph(rows, points), samples=samples, rng=0, n_jobs=2))

    def read(block_info: Any = None) -> Array:
        return np.array(np.load(path, mmap_mode="r")[slice(*block_info[None]["array-location"][0])])

    alone = seconds(partial(recall, np.array(points)))
    options = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(
            2, threads_per_worker=1, dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        Client(cluster),
    ):
        chunks = dask.array.core.normalize_chunks(("auto", -1), points.shape, dtype=points.dtype)
        spread = dask.array.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), np.float32))
        wait(spread := spread.persist())
        together = seconds(partial(recall, spread))
    assert results[0] == results[1]
    return alone, together


def track_two_dask_workers_over_two_threads() -> float:
    alone, together = dask_seconds()
    return together / alone


def track_sparse_time_over_scikit_learn() -> float:
    """The 10 nearest by cosine for 1,000 of 100,000 TF-IDF rows of Zipf-distributed words."""
    import scipy.sparse
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.neighbors import NearestNeighbors

    words = np.random.default_rng(0).zipf(1.1, 10**7) % 2**18
    counts = scipy.sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 100, words)))
    X = TfidfTransformer().fit_transform(counts)
    peer = NearestNeighbors(n_neighbors=K, metric="cosine").fit(X)
    return relative_time(
        lambda: gp.exact_neighbors(X, X[:1000], K, metric="cosine", n_jobs=1),
        lambda: peer.kneighbors(X[:1000]),
        rounds=2,
    )


class Growth:
    """The cost of wrapping and 1,000 samples of graph recall, at ten times one size over one."""

    params = ("n", "dim", "k", "degree")
    param_names = ("size",)
    unit = "ratio"

    def setup(self, size: str) -> None:
        usual = {"n": 50_000, "dim": 128, "k": 10, "degree": 10}
        self.jobs = [self.job(**{**usual, size: 10 * usual[size]}), self.job(**usual)]

    def job(self, n: int, dim: int, k: int, degree: int) -> Any:
        """Only the rows that the seed will sample need be right."""
        points = np.random.default_rng(0).standard_normal((n, dim), np.float32)
        width, sampled = max(k, degree), np.random.default_rng(0).choice(n, 1000, replace=False)
        rows = np.zeros((n, width), np.int32)
        rows[sampled] = gp.exact_neighbors(points, points[sampled], width + 1)[0][:, 1:]

        def recall() -> None:
            assert (
                gp.graph_recall(gp.as_graph(rows, points), k, samples=1000, rng=0, n_jobs=1).value
                == 1
            )

        return recall

    def track_time(self, size: str) -> float:
        large, usual = best_seconds(*self.jobs, rounds=3)
        return large / usual

    def track_memory(self, size: str) -> float:
        peaks = []
        for job in self.jobs:
            tracemalloc.start()
            job()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return peaks[0] / peaks[1]
