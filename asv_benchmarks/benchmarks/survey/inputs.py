"""The survey's data: generated, so that nothing in graphprop was tuned to it."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import graphprop as gp

from ..data import Array, cached

K = 10
QUERIES = 10_000
CLUSTERS = 60
LATENT_DIM = 20


class Shape(NamedTuple):
    n: int
    dim: int

    @property
    def is_slow_to_build(self) -> bool:
        """Whether a graph of it takes minutes."""
        return self.n > 10**5 and self.dim > 8

    def __repr__(self) -> str:
        return f"{self.n}x{self.dim}"


SHAPES = (
    Shape(1000, 2),
    Shape(1000, 128),
    Shape(1000, 1536),
    Shape(50_000, 8),
    Shape(50_000, 128),
    Shape(20_000, 1536),
    Shape(1_000_000, 2),
    Shape(1_000_000, 32),
)


class Data:
    """Overlapping clusters of unequal size and spread, bent into `dim` dimensions."""

    def __init__(self, shape: Shape) -> None:
        self.shape, (n, dim) = shape, shape
        rng, latent_dim = np.random.default_rng([n, dim]), min(dim, LATENT_DIM)
        shares = 1 / np.arange(3, CLUSTERS + 3)
        cluster = rng.choice(CLUSTERS, n + QUERIES, p=shares / shares.sum())
        centres = rng.standard_normal((CLUSTERS, latent_dim), np.float32)
        spreads = rng.uniform(0.3, 1.3, (CLUSTERS, latent_dim)) * (latent_dim / LATENT_DIM) ** 0.7
        noise = rng.standard_normal((len(cluster), latent_dim), np.float32)
        rows = centres[cluster] + spreads.astype(np.float32)[cluster] * noise
        if dim > latent_dim:
            rows = np.tanh(rows @ rng.standard_normal((latent_dim, dim), np.float32) / 6)
            rows += 0.05 * rng.standard_normal(rows.shape, np.float32)
        self.X, self.queries = rows[:n], rows[n:]
        self.y = cluster[:n] % 10

    @cached_property
    def rows(self) -> Array:
        """A k-NN graph with a recall of about 0.9: a random two of the nearest 12 are left out."""

        def make() -> Array:
            if self.shape.n * self.shape.dim <= 10**7 or self.shape.n < 10**5:
                near = gp.exact_neighbors(self.X, None, K + 2)[0]
            else:
                near = gp.build(self.X, M=12, ef_construction=48).source.knn_query(self.X, K + 3)
                near = near[0][:, 1:]
            rng = np.random.default_rng(0)
            damaged = rng.permuted(near, axis=1)[:, :K]
            return np.where(rng.random((len(near), 1)) < 0.6, damaged, near[:, :K]).astype("i4")

        return cached(f"survey-{self.shape}.rows", make)


data_of = lru_cache(maxsize=1)(Data)
