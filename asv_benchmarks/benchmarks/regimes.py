"""Labelled data that misleads a walk: rare classes, near copies, tight classes, shifted queries.

Each regime takes a generator and a number of training rows. Every class gets many test rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .data import Array, Split

Rng = np.random.Generator
Regime = Callable[[Rng, int], Split]
TEST_ROWS_A_CLASS = 600


class Manifold:
    """Points near a random subspace, in four classes with straight borders."""

    def __init__(self, rng: Rng, ranks: tuple[int, int] = (6, 16)) -> None:
        self.rng, self.rank, self.dim = rng, rng.integers(*ranks), rng.choice([32, 60, 110, 200])
        self.basis = np.linalg.qr(rng.normal(size=(self.dim, self.rank)))[0].T
        self.borders = rng.normal(size=(self.rank, 4))

    def draw(self, count: int) -> tuple[Array, Array]:
        latent = self.rng.normal(size=(count, self.rank))
        return latent @ self.basis + self.noise(count, 0.3), (latent @ self.borders).argmax(axis=1)

    def noise(self, count: int, length: float) -> Array:
        return self.rng.normal(size=(count, self.dim)) * length / self.dim**0.5

    def with_rare_class(self, n: int, draw: Callable[[int], Array]) -> Split:
        """Add a fifth class, with 0.3% to 1.5% of the rows."""
        n_rare, parts = int(n * self.rng.uniform(0.003, 0.015)), []
        for common, rare in ((n - n_rare, n_rare), (4 * TEST_ROWS_A_CLASS, TEST_ROWS_A_CLASS)):
            X, y = self.draw(common)
            parts += [np.vstack([X, draw(rare)]), np.append(y, np.full(rare, 4))]
        return Split(*parts)


def rare_apart(rng: Rng, n: int) -> Split:
    """As widely spread as the other classes, and beside them."""
    data = Manifold(rng)
    offset = data.noise(1, rng.uniform(2, 6))
    return data.with_rare_class(n, lambda count: data.draw(count)[0] + offset)


def rare_scattered(rng: Rng, n: int) -> Split:
    """In a subspace of its own, which crosses the other classes."""
    data = Manifold(rng)
    basis = data.noise(5, rng.uniform(1, 2))
    return data.with_rare_class(n, lambda count: rng.normal(size=(count, 5)) @ basis)


def _rare_clusters(data: Manifold, n: int, centres: Array) -> Split:
    width = data.rng.uniform(0.1, 1.5)
    return data.with_rare_class(
        n, lambda count: centres[np.arange(count) % len(centres)] + data.noise(count, width)
    )


def rare_islands(rng: Rng, n: int) -> Split:
    """Several small clusters just outside the other classes."""
    data, count = Manifold(rng), rng.integers(5, 25)
    return _rare_clusters(data, n, data.draw(count)[0] + data.noise(count, rng.uniform(1, 4)))


def rare_inside(rng: Rng, n: int) -> Split:
    """Small clusters inside the other classes."""
    data = Manifold(rng)
    return _rare_clusters(data, n, data.draw(rng.integers(1, 20))[0])


def augmented(rng: Rng, n: int) -> Split:
    """Every row has 2 to 60 jittered copies, and the queries are new."""
    data, copies = Manifold(rng, (10, 30)), rng.choice([2, 3, 5, 10, 20, 60])
    X, y = (np.repeat(part, copies, axis=0) for part in data.draw(n // copies))
    jitter = data.noise(len(X), rng.choice([0.01, 0.3, 1, 2]))
    return Split(X + jitter, y, *data.draw(4 * TEST_ROWS_A_CLASS))


def oversampled(rng: Rng, n: int) -> Split:
    """One class is a few rows, repeated with jitter until it is as large as the others."""
    data, copies = Manifold(rng, (10, 24)), rng.choice([8, 30, 100])
    X, y = data.draw(n)
    few = np.repeat(X[y == 0][: max((y == 0).sum() // copies, 1)], copies, axis=0)
    X = np.vstack([X[y != 0], few + data.noise(len(few), rng.choice([0, 0.02, 0.5]))])
    return Split(X, np.append(y[y != 0], np.zeros(len(few), int)), *data.draw(4000))


def tight_classes(rng: Rng, n: int) -> Split:
    """Classes of 8 to 150 rows, far from one another. Six of them are tested."""
    count, dim = n // rng.choice([8, 20, 50, 150]), rng.choice([24, 64, 128])
    centres, width = rng.normal(size=(count, dim)), rng.uniform(0.05, 0.5)
    y, y_test = np.arange(n) % count, np.arange(6 * TEST_ROWS_A_CLASS) % 6
    X, X_test = (centres[one] + width * rng.normal(size=(len(one), dim)) for one in (y, y_test))
    return Split(X, y, X_test, y_test)


def outliers(rng: Rng, n: int) -> Split:
    """A rare class, and 2% of the rest, are 3 to 1,000 times as far out as the others."""
    data, factor = Manifold(rng), rng.choice([3, 30, 1000])
    split = data.with_rare_class(n, lambda count: factor * data.draw(count)[0] + factor / 4)
    for X in (split.X, split.X_test):
        X[rng.random(len(X)) < 0.02] *= factor
    return split


def long_tail(rng: Rng, n: int) -> Split:
    """Fifty overlapping classes whose sizes follow a power law. The ten smallest are tested."""
    dim, shares = rng.choice([48, 80]), 1 / np.arange(1, 51) ** rng.uniform(1.2, 1.6)
    centres, bases = 0.35 * rng.normal(size=(50, dim)), rng.normal(size=(50, 7, dim)) / 3
    y, y_test = (
        rng.choice(50, n, p=shares / shares.sum()),
        np.arange(10 * TEST_ROWS_A_CLASS) % 10 + 40,
    )
    X, X_test = (
        centres[one] + np.einsum("ij,ijk->ik", rng.standard_t(4, (len(one), 7)), bases[one])
        for one in (y, y_test)
    )
    return Split(X, y, X_test, y_test)


REGIMES: dict[str, Regime] = {
    regime.__name__: regime
    for regime in (
        rare_apart,
        rare_scattered,
        rare_islands,
        rare_inside,
        augmented,
        oversampled,
        tight_classes,
        outliers,
        long_tail,
    )
}


def parallel_classes(rng: Rng, n: int) -> Split:
    """Ten classes that vary in the same directions, but lie apart. The queries blend two points."""
    data = Manifold(rng, (5, 8))
    centres = data.noise(10, rng.uniform(1.2, 2))
    y, y_test = rng.integers(10, size=n), rng.integers(10, size=10 * TEST_ROWS_A_CLASS)
    X, X_test = (
        centres[one] + data.draw(len(one))[0] + data.noise(len(one), 0.5) for one in (y, y_test)
    )
    return Split(
        X, y, X_test + rng.uniform(0.25, 0.42) * (rng.permutation(X_test) - X_test), y_test
    )


def shifts(queries: Array, rng: Rng) -> Iterator[tuple[str, Array]]:
    """Yield the queries as they are, and then noisier, offset and rescaled by random amounts."""
    spread = np.median(np.linalg.norm(queries - np.median(queries, axis=0), axis=1))
    noise = rng.normal(size=queries.shape) * spread / queries.shape[1] ** 0.5
    yield "none", queries
    yield "slight noise", queries + rng.uniform(0.1, 0.5) * noise
    yield "noise", queries + rng.uniform(0.5, 2) * noise
    yield "offset", queries + rng.uniform(0.2, 1.5) * noise[0]
    yield "rescaled", queries * rng.choice([0.4, 0.7, 1.3, 2.5])
