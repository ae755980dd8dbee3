"""Speed against agreement with exact 1-NN, for the classifier and its peers, on one thread."""

from collections.abc import Callable
from functools import partial

import numpy as np

import graphprop as gp

from .data import Array, cached, load
from .peers import PEERS
from .timing import best_seconds

OURS = "graphprop"
EFFORTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)
PEER_EFFORTS = (2, 5, 10, 15, 20, 30, 45, 70, 120, 200, 350, 600)
TIES_CONSIDERED = 32
PEER_SECONDS = 1.5  # a curve ends once it has passed the classifier's default, or takes this long

#: Rows of (effort, agreement, microseconds a query).
Curve = list[tuple[float, float, float]]


class Contest:
    def __init__(self, name: str) -> None:
        self.name = name
        self.X, y, self.queries, _ = load(name)
        self.y = np.unique(y, return_inverse=True)[1]
        truth = cached(
            f"{name}.truth", lambda: gp.exact_neighbors(self.X, self.queries, TIES_CONSIDERED)
        )
        self.nearest_labels, self.tied = self.y[truth[0].astype(int)], truth[1] == truth[1][:, :1]
        # Fitted on every core, which is quicker; the timings use one.
        self.model = gp.CutClassifier(random_state=0).fit(self.X, self.y).set_params(n_jobs=1)

    def agreement(self, labels: Array) -> float:
        """Where several points are nearest, any of their labels agrees: peers break no ties."""
        return float(((self.nearest_labels == labels[:, None]) & self.tied).any(axis=1).mean())

    def point(self, predict: Callable[[], Array], effort: float) -> tuple[float, float, float]:
        agreement, (seconds,) = self.agreement(predict()), best_seconds(predict, rounds=3)
        return effort, agreement, seconds / len(self.queries) * 1e6

    def our_curve(self) -> Curve:
        predict = partial(self.model.predict, self.queries)
        curve = []
        for effort in EFFORTS:
            self.model.set_params(effort=effort)
            curve.append(self.point(predict, effort))
        self.model.set_params(effort=1)
        return curve

    def peer_curve(self, peer: str) -> Curve:
        nearest, curve = PEERS[peer](self.name, self.X), []
        goal = self.agreement(self.model.predict(self.queries))
        for effort in PEER_EFFORTS:
            curve.append(self.point(lambda e=effort: self.y[nearest(self.queries, e)], effort))
            if curve[-1][1] >= goal or curve[-1][2] * len(self.queries) > PEER_SECONDS * 1e6:
                break
        return curve

    def curves(self) -> dict[str, Curve]:
        return {OURS: self.our_curve(), **{peer: self.peer_curve(peer) for peer in PEERS}}


def at_agreement(curve: Curve, agreement: float, column: int = 2) -> float:
    """Interpolate a curve's time (or effort) between logarithms.

    A curve that ends short of the agreement gives its last time, which can only flatter it.
    """
    points = np.array(curve)
    errors = np.log(1 - np.maximum.accumulate(points[:, 1]) + 1e-6)
    return float(
        np.exp(np.interp(-np.log(1 - agreement + 1e-6), -errors, np.log(points[:, column])))
    )
