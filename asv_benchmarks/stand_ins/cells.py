"""A regime's cells, each a k and a setting, with the recall that new queries really get."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from benchmarks.data import Array, cached

import graphprop as gp
from graphprop.audit.stand_ins import NeedsQueriesError

from .regimes import Regime

BEAMS = {1: (2, 8, 30), 10: (10, 25, 80), 100: (100, 200)}
PROBES = {1: (1, 3, 10), 10: (1, 4, 12), 100: (4, 16)}
#: A gate this far above the truth should not pass.
GATE = 0.02


@dataclass(frozen=True)
class Cell:
    graph: gp.Graph
    k: int
    truth: float
    #: The standard error of `truth`.
    error: float

    def outcome(self, seed: int) -> dict[str, Any]:
        """Return how `query_recall` fares here without queries."""
        estimate = partial(gp.query_recall, self.graph, self.k, n_jobs=1)
        try:
            result = estimate(rng=seed)
            gated = estimate(threshold=min(self.truth + GATE, 1), rng=seed + 50)
        except NeedsQueriesError:
            return {"asked": True}
        return {
            "asked": False,
            "held": result.low <= self.truth <= result.high,
            "false pass": bool(gated) and self.truth + GATE <= 1,
            "error": abs(result.value - self.truth),
            "width": result.high - result.low,
            "said": f"{result} With a gate: {gated}",
        }


def cells(regime: Regime) -> Iterator[Cell]:
    graph, points, queries = regime.build()
    points, queries = points.astype(np.float64), queries.astype(np.float64)
    grid = [(k, {}) for k in BEAMS]
    for name, values in (("ef", BEAMS), ("nprobe", PROBES)):
        if name in graph.settings:
            grid = [(k, {name: value}) for k in values for value in values[k]]
    views = [(graph.with_settings(**settings), k) for k, settings in grid]
    measure = partial(_brute_force, views, points, queries, regime.metric)
    for (view, k), figures in zip(
        views, cached(f"stand-ins truth {regime.name}", measure), strict=True
    ):
        yield Cell(view, k, *figures.tolist())


def _brute_force(
    views: list[tuple[gp.Graph, int]], points: Array, queries: Array, metric: str
) -> Array:
    """Return each view's recall and its standard error, judged in float64 by NumPy alone."""
    found = [view.ids.of(view.search(queries.astype(np.float32), k, 1)) for view, k in views]
    if metric == "cosine":
        points, queries = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (points, queries))
    halves = (points**2).sum(axis=1) / 2 * (metric == "euclidean")
    recalls = np.empty((len(views), len(queries)))
    for rows in np.array_split(np.arange(len(queries)), 16):
        table = halves - queries[rows] @ points.T  # ranks as the distances do
        nearest = np.sort(np.partition(table, max(BEAMS))[:, : max(BEAMS)])
        for place, ((_, k), ids) in enumerate(zip(views, found, strict=True)):
            got = np.where(ids[rows] >= 0, np.take_along_axis(table, ids[rows], 1), np.inf)
            kth = nearest[:, k - 1 : k]
            # Under cosine, whatever float32 cannot part is a tie, as in the manual.
            tie = 1e-12 * np.abs(kth) + 4 * points.shape[1] ** 0.5 * 2.0**-24 * (metric == "cosine")
            places_for_ties = (nearest[:, :k] >= kth - tie).sum(axis=1)
            tied = np.minimum((np.abs(got - kth) <= tie).sum(axis=1), places_for_ties)
            recalls[place, rows] = ((got < kth - tie).sum(axis=1) + tied) / k
    return np.column_stack([recalls.mean(axis=1), recalls.std(axis=1) / len(queries) ** 0.5])
