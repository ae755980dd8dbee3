"""Points of recall that the worst class loses against exact k-NN, at the default settings."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import graphprop as gp

from .data import Array, Split, load
from .regimes import REGIMES, Rng, parallel_classes, shifts

METRICS = ("euclidean", "cosine", "manhattan", "inner_product")
# In a smaller class, two or three rows are already a point.
FEWEST_TEST_ROWS = 200


def worst_gap(truth: Array, exact: Array, ours: Array) -> float:
    _, labels, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    lost = np.bincount(labels, (exact == truth) * 1.0 - (ours == truth))
    judged = sizes >= min(FEWEST_TEST_ROWS, sizes.max())
    return float(100 * max((lost / sizes)[judged].max(), lost.sum() / len(truth)))


def fit(X: Array, y: Array, k: int, metric: str, source: str) -> gp.CutClassifier:
    """`source` is "fit", or "graph" for `from_graph` on the exact 10-NN graph."""
    params: dict[str, Any] = {"n_neighbors": k, "random_state": 0, "n_jobs": 1}
    if source == "fit":
        return gp.CutClassifier(metric=metric, **params).fit(X, y)
    rows = gp.exact_neighbors(X, None, 10, metric=metric, n_jobs=1)[0]
    return gp.CutClassifier.from_graph(gp.as_graph(rows, X, metric=metric), y, **params)


def gaps(model: gp.CutClassifier, split: Split, rng: Rng) -> Iterator[tuple[str, float]]:
    """Yield each shift of the test rows, with the worst class's loss or else the overall one."""
    exact = gp.CutClassifier(**{**model.get_params(), "strategy": "exact"}).fit(split.X, split.y)
    for name, queries in shifts(split.X_test, rng):
        yield name, worst_gap(split.y_test, exact.predict(queries), model.predict(queries))


class Generated:
    """The worst over the shifts. No rule was designed on these seeds."""

    params = (list(REGIMES), METRICS, [1, 5], ["fit", "graph"])
    param_names = ("regime", "metric", "k", "source")
    unit = "points"
    timeout = 1800

    def track_worst_class(self, regime: str, metric: str, k: int, source: str) -> float:
        cell = [list(REGIMES).index(regime), METRICS.index(metric), k, len(source)]
        rng = np.random.default_rng([1000, *cell])
        split = REGIMES[regime](rng, 30_000)
        return max(gap for _, gap in gaps(fit(split.X, split.y, k, metric, source), split, rng))


def accuracy_lost_on_blends(seed: int, n: int, k: int) -> float:
    X, y, queries, truth = parallel_classes(np.random.default_rng([2000, seed]), n)
    exact = gp.CutClassifier(k, strategy="exact").fit(X, y).score(queries, truth)
    return float(100 * (exact - fit(X, y, k, "euclidean", "fit").score(queries, truth)))


class Blends:
    """Points of accuracy lost on queries that lie between two classes."""

    params = (range(4), [1, 5])
    param_names = ("seed", "k")
    unit = "points"

    def track_accuracy_lost(self, seed: int, k: int) -> float:
        return accuracy_lost_on_blends(seed, 50_000, k)


def real_split(name: str) -> Split:
    """Return a set with enough test rows in its small classes to judge them."""
    X, y, X_test, y_test = load(name)
    X, y = np.vstack([X, X_test]), np.append(y, y_test)
    rng = np.random.default_rng(1)
    if name == "gtsrb256":  # the frames of one sign stay together, so the queries are new signs
        with np.load(Path(os.environ["GRAPHPROP_DATA"], "gtsrb256.npz")) as arrays:
            X, y, tracks = arrays["X"].astype(np.float32), arrays["y"], arrays["track"]
        signs = np.unique(np.column_stack([y, tracks]), axis=0, return_inverse=True)[1].ravel()
        test = (rng.random(signs.max() + 1) < 0.35)[signs]
        return Split(X[~test], y[~test], X[test], y[test])
    if name == "isolet":  # too small for a graph until each row has jittered copies
        test = rng.random(len(X)) < 0.75
        copies = np.repeat(X[~test], 12, axis=0)
        copies += 0.1 * X.std() * rng.standard_normal(copies.shape, np.float32)
        return Split(copies, np.repeat(y[~test], 12), X[test], y[test])
    test = np.zeros(len(X), bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        test[rows[: min(2 * len(rows) // 3, 1000 if name == "covtype" else 300)]] = True
    train = ~test & (rng.random(len(X)) < 100_000 / len(X))
    return Split(X[train], y[train], X[test], y[test])


class Real:
    """The worst over the shifts, which include added noise."""

    params = (["isolet", "gtsrb256", "covtype", "synopses"], [1, 5])
    param_names = ("data", "k")
    unit = "points"
    timeout = 1800

    def setup(self, name: str, k: int) -> None:
        self.split = real_split(name)

    def track_worst_class(self, name: str, k: int) -> float:
        model = fit(self.split.X, self.split.y, k, "euclidean", "fit")
        return max(gap for _, gap in gaps(model, self.split, np.random.default_rng(k)))
