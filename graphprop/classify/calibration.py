"""Chooses the adaptive strategy's beam, by classifying training points with themselves hidden."""

import numpy as np

from .._core.vote import Ballot
from .._typing import Array, Floats, Slots
from ..exact.costs import distance_nanoseconds
from .adaptive import AdaptiveModel
from .model import Request

# None is narrower, as hidden training points can be easier than queries: video frames have twins.
BEAMS = (32, 40, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096)


def tolerated_disagreement(beam: float) -> float:
    """Half a percent; up to 2% where agreement comes so slowly that the labels are mostly noise."""
    return min(max(0.005, 0.005 * beam / 48), 0.02)


class Calibration:
    """Some vertices, and the class that their exact neighbours elect."""

    def __init__(
        self,
        model: AdaptiveModel,
        ballot: Ballot,
        request: Request,
        subjects: Slots,
        neighbors: Slots,
        distances: Floats,
    ) -> None:
        self.model, self.ballot, self.request, self.subjects = model, ballot, request, subjects
        starts, rows = model.state["row_starts"], model.state["rows"]
        sizes = np.diff(starts)
        self.k = k = min(request.k, len(rows) - int(sizes[subjects].max()))
        # Spell the neighbours out as training rows, far enough to settle ties for the k-th.
        counts = sizes[neighbors].clip(max=k)
        counts[distances > distances[:, [min(k, distances.shape[1]) - 1]]] = 0
        vertices, repeats = neighbors.ravel(), counts.ravel()
        within = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        found = rows[np.repeat(starts[vertices], repeats) + within]
        apart, totals = np.repeat(distances.ravel(), repeats), counts.sum(axis=1)
        order = np.lexsort((found, apart, np.repeat(np.arange(len(subjects)), totals)))
        nearest = order[(np.cumsum(totals) - totals)[:, None] + np.arange(k)]
        self.truth = ballot.count(found[nearest], apart[nearest], request.weighted, False)

    def run(self, queries: Array, beam: float) -> tuple[float, float]:
        """Return the share of answers that differ from the exact ones, and a query's cost."""
        model, weighted = self.model, self.request.weighted
        rows, distances, (coded, exact) = model.graph.neighbors(
            queries, model.rule(self.k, weighted, beam), self.request.n_threads, self.subjects
        )
        wrong = self.ballot.count(rows, distances, weighted, False) != self.truth
        width = model.state["codes"].shape[1] if coded else 0
        space = model.make_space(model.state["points"][:1])
        cost = coded * (12 + width / 12) + exact * distance_nanoseconds(space)
        return float(wrong.mean()), cost / len(queries)


def choose_beam(calibration: Calibration, queries: Array, scan_cost: float) -> float | None:
    """Return the narrowest beam that agrees with exact search, or None if a scan costs less."""
    if queries.dtype != np.float64:
        queries = queries.astype(np.float32)
    for beam in BEAMS:
        disagreement, cost = calibration.run(queries, beam)
        if cost > scan_cost:
            break
        if disagreement <= tolerated_disagreement(beam):
            return beam
    return None
