"""Checks the constants of the walk's stopping rule, and of the planner's costs."""

import time

import numpy as np

import graphprop as gp
from graphprop.graph.spaces import make_space
from graphprop.neighbors.index import Effort
from graphprop.planning.costs import scan_nanoseconds
from graphprop.planning.search import walk_nanoseconds

from .data import load
from .timing import best_seconds


class StoppingRule:
    """Halves and doubles how far a walk reaches, and the band of code error that it allows for.

    A constant is well set if halving it costs agreement, and doubling it buys little.
    """

    params = (
        ["fashion", "covtype", "synopses"],
        [32, 256],
        ["as set", "reach / 2", "reach * 2", "band / 2", "band * 2"],
    )
    param_names = ("data", "beam", "change")
    timeout = 1800

    def setup_cache(self) -> None:
        for name in self.params[0]:
            try:
                X, y, queries, _ = load(name)
            except NotImplementedError:
                continue
            gp.CutClassifier(random_state=0, n_jobs=1).fit(X, y).save(name)
            np.save(name, gp.CutClassifier(strategy="exact").fit(X, y).predict(queries))

    def setup(self, name: str, beam: int, change: str) -> None:
        queries, fitted = load(name).X_test, gp.CutClassifier.load(name)._fitted
        index, graph = fitted.model.index, fitted.model.graph
        rule = index.rule(1, False, Effort(beam))
        if change != "as set":
            rule[change.split()[0]] *= 2 if "*" in change else 0.5
        rows, _, _, (_, coded, exact) = graph.neighbors(queries, rule, 1)
        self.missed = fitted.classes[fitted.ballot.labels[rows[:, 0]]] != np.load(f"{name}.npy")
        self.cost = walk_nanoseconds(index.space, index.codes.coder.width, coded, exact)

    def track_disagreement(self, *_: object) -> float:
        return float(self.missed.mean())

    def track_counted_cost(self, *_: object) -> float:
        return self.cost / len(self.missed)

    track_disagreement.unit = "share"
    track_counted_cost.unit = "nanoseconds"


class ScanCost:
    """A scan's time over the planner's figure for it. Only their ratios to one another matter."""

    params = (["euclidean", "manhattan"], [32, 128, 768])
    param_names = ("metric", "dim")
    unit = "ratio"

    def track_time_over_estimate(self, metric: str, dim: int) -> float:
        rng = np.random.default_rng(0)
        points, queries = (rng.standard_normal((n, dim), np.float32) for n in (20_000, 1000))
        (taken,) = best_seconds(
            lambda: gp.exact_neighbors(points, queries, 1, metric=metric, n_jobs=1),
            rounds=3,
            clock=time.process_time,
        )
        return (
            1e9 * taken / len(queries) / scan_nanoseconds(make_space(points, metric), len(points))
        )
