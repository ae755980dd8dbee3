"""The data and indexes of the study: some to fit constants on, and others to test them on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from benchmarks.data import Array, load, saved

import graphprop as gp

QUERIES = 4000
Rng = np.random.Generator
#: Makes n points to index, and new queries.
Maker = Callable[[Rng, int], tuple[Array, Array]]


def drawn(draw: Callable[[Rng, int], Array]) -> Maker:
    def make(rng: Rng, n: int) -> tuple[Array, Array]:
        rows = draw(rng, n + QUERIES)
        return rows[:n], rows[n:]

    return make


def real(name: str) -> Maker:
    """Shuffle a whole set, so that its queries are drawn as its points are."""

    def make(rng: Rng, n: int) -> tuple[Array, Array]:
        data = load(name)
        rows = rng.permutation(np.vstack([data.X, data.X_test]))
        count = min(QUERIES, len(rows) // 3)
        return rows[count : count + n], rows[:count]

    return make


def as_published(name: str) -> Maker:
    """A set's own split, whatever n is, with its points in their own order."""

    def make(rng: Rng, n: int) -> tuple[Array, Array]:
        data = load(name)
        return data.X, rng.permutation(data.X_test)[:QUERIES]

    return make


def gaussian(dim: int, rank: int | None = None) -> Maker:
    """Points that fill `dim` dimensions, or that lie near a subspace of `rank`."""

    def draw(rng: Rng, n: int) -> Array:
        if rank is None:
            return rng.normal(size=(n, dim))
        basis = rng.normal(size=(rank, dim)) / rank**0.5
        return rng.normal(size=(n, rank)) @ basis + 0.05 * rng.normal(size=(n, dim))

    return drawn(draw)


def uniform(dim: int) -> Maker:
    return drawn(lambda rng, n: rng.random((n, dim)))


def heavy_tailed(dim: int) -> Maker:
    """Many of these are outliers."""
    return drawn(lambda rng, n: rng.standard_t(2.5, size=(n, dim)))


def clusters(dim: int, size: int, spread: float, *, skewed: bool = False) -> Maker:
    """Clusters of about `size` points, from which the queries come too."""

    def draw(rng: Rng, n: int) -> Array:
        centres = rng.normal(size=((n - QUERIES) // size, dim))
        weights = np.arange(1, len(centres) + 1) ** (-1.0 * skewed)
        members = rng.choice(len(centres), n, p=weights / weights.sum())
        return centres[members] + spread * rng.normal(size=(n, dim))

    return drawn(draw)


def copies(base: Maker, times: int, jitter: float = 0, *, skewed: bool = False) -> Maker:
    """Each point about `times` times, moved by `jitter` of the spacing. No query is a copy."""

    def make(rng: Rng, n: int) -> tuple[Array, Array]:
        points, queries = base(rng, n // times)
        weights = np.arange(1, len(points) + 1) ** (-1.0 * skewed)
        extra = rng.choice(len(points), n - len(points), p=weights / weights.sum())
        spacing = np.median(gp.exact_neighbors(points, None, 1)[1])
        points = rng.permutation(np.vstack([points, points[extra]]))
        noise = rng.normal(size=points.shape) / points.shape[1] ** 0.5
        return points + jitter * spacing * noise, queries

    return make


def in_order(base: Maker) -> Maker:
    """Points inserted in the order of their first principal component."""

    def make(rng: Rng, n: int) -> tuple[Array, Array]:
        points, queries = base(rng, n)
        axis = np.linalg.svd(points[:500] - points.mean(axis=0), full_matrices=False)[2][0]
        return points[np.argsort(points @ axis)], queries

    return make


FITTING_DATA: dict[str, Maker] = {
    "fashion": real("fashion"),
    "synopses": real("synopses"),
    "higgs": real("higgs7500"),
    "gaussian 3": gaussian(3),
    "gaussian 16": gaussian(16),
    "gaussian 64": gaussian(64),
    "rank 12 in 48": gaussian(48, 12),
    "uniform 6": uniform(6),
    "outliers 20": heavy_tailed(20),
    "clusters of 3": clusters(48, 3, 0.2),
    "clusters of 40": clusters(24, 40, 0.1),
    "clusters of 500": clusters(32, 500, 0.3),
    "2 copies": copies(gaussian(32, 20), 2),
    "15 copies": copies(gaussian(24, 10), 15),
    "skewed copies": copies(gaussian(16), 2, skewed=True),
    "4 near copies": copies(gaussian(32, 16), 4, 0.3),
    "3 near copies in 4": copies(gaussian(4), 3, 0.05),
    "sorted": in_order(gaussian(32, 12)),
}
FITTING_INDEXES = (
    "hnswlib 4",
    "faiss HNSW16",
    "faiss IVF128,Flat",
    "hnswlib 16",
    "faiss HNSW4",
    "faiss IVF32,PQ",
    "hnswlib 8",
    "faiss HNSW32",
    "faiss PQ",
    "usearch 12",
    "faiss IVF512,Flat",
)

# No constant was fitted to any of these, and no rule was designed on them.
TESTING_DATA: dict[str, Maker] = {
    "mnist": real("mnist"),
    "sift": real("sift10k"),
    "isolet": real("isolet"),
    "covtype": real("covtype"),
    "road signs": real("gtsrb256"),
    "road signs by track": as_published("gtsrb256"),
    "uniform 2": uniform(2),
    "gaussian 8": gaussian(8),
    "gaussian 128": gaussian(128),
    "rank 30 in 768": gaussian(768, 30),
    "outliers 6": heavy_tailed(6),
    "clusters of 8": clusters(96, 8, 0.35),
    "clusters of 100": clusters(12, 100, 0.02),
    "rare clusters": clusters(40, 25, 0.25, skewed=True),
    "3 copies of mnist": copies(real("mnist"), 3),
    "40 copies": copies(gaussian(64, 20), 40),
    "skewed near copies of isolet": copies(real("isolet"), 4, 0.08, skewed=True),
    "2 near copies of sift": copies(real("sift10k"), 2, 0.15),
    "10 near copies": copies(gaussian(20), 10, 0.1),
    "5 near copies in 2": copies(uniform(2), 5, 0.1),
    "sorted isolet": in_order(real("isolet")),
    "sorted clusters": in_order(clusters(16, 200, 0.5)),
}
TESTING_INDEXES = (
    "hnswlib 6",
    "faiss IVF256,Flat",
    "faiss HNSW8",
    "usearch 32",
    "faiss IVF64,SQ8",
    "hnswlib 32",
    "faiss HNSW24,SQ8",
    "faiss IVF100,PQ,RFlat",
    "usearch 4",
    "faiss IVF200_HNSW16,Flat",
    "hnswlib 12",
    "faiss SQ4",
    "faiss HNSW5",
    "faiss IVF16,PQ",
    "faiss PQ,RFlat",
    "faiss HNSW32,PQ",
    "hnswlib 24",
)


@dataclass(frozen=True)
class Regime:
    data: str
    index: str
    metric: str
    size: int
    make: Maker

    @property
    def name(self) -> str:
        return f"{self.data}; {self.index}; {self.metric}; {self.size}"

    def build(self) -> tuple[gp.Graph, Array, Array]:
        """Return the index, which is kept on disk once built, its points, and new queries."""
        seed = crc32(self.name.encode())
        points, queries = (
            np.ascontiguousarray(rows, np.float32)
            for rows in self.make(np.random.default_rng(seed), self.size)
        )
        backend, _, kind = self.index.partition(" ")
        options: dict[str, Any]
        if backend == "faiss":
            parts = max(part for part in range(1, 17) if points.shape[1] % part == 0)
            options = {"factory": kind.replace("PQ", f"PQ{parts}x6np")}
        else:
            options = {"M": int(kind), "ef_construction": (40, 100)[seed % 2]}

        def write(path: str) -> None:
            graph = gp.build(
                points, backend=backend, metric=self.metric, rng=seed, n_jobs=1, **options
            )
            if backend == "usearch":
                graph.source.save(path)
            else:
                graph.rewriter.save(graph.source, Path(path))

        path = saved(f"stand-ins {self.name}", write)
        return gp.as_graph(path, points, metric=self.metric), points, queries


def regimes(data: dict[str, Maker], indexes: tuple[str, ...], each: int) -> Iterator[Regime]:
    """Give each kind of data `each` of the indexes in turn, with sizes and metrics that vary."""
    kinds, sizes = cycle(indexes), cycle((4000, 8000, 16000, 6000))
    metrics = cycle(("euclidean",) * 5 + ("cosine", "inner_product"))
    for name, make in data.items():
        for _ in range(each):
            yield Regime(name, next(kinds), next(metrics), next(sizes), make)
