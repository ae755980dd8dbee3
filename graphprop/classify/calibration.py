"""Chooses the cheapest settings at which the adaptive walk passes every trial, class by class."""

import numpy as np

from .._core.typing import Array, Mask
from ..planning.costs import distance_nanoseconds
from .adaptive import AdaptiveModel
from .model import State
from .rare import TOLERATED_LOSS, RareClasses
from .training import Training
from .trials import Trial

# None is narrower, as hidden training points can be easier than queries: video frames have twins.
BEAMS = (32, 40, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096)
# A wider beam may spare second walks and scans. Beyond this many times the best, it seldom does.
PATIENCE = 3
# The limits of remoteness that are tried leave these shares of the uniform sample beyond them.
SHARES_BEYOND = (0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
# Trials cannot foresee every query. Whatever they say, a walk is repeated beyond what 99.5% of
# the sample reaches, taken within this range, and is never trusted beyond the last figure.
LOOSEST_NEAR, LOOSEST_FAR = (1.5, 2.0), 2.5
# No trial may disagree with exact k-NN more often than the 2 points that a class may lose.
MOST_DISAGREEMENT = 0.02

#: The remoteness beyond which a query is walked again, and that beyond which it is then scanned.
Limits = tuple[float, float]


def tolerated_disagreement(beam: float) -> float:
    """Half a percent; up to 2% where agreement comes so slowly that the labels are mostly noise."""
    return min(max(0.005, 0.005 * beam / 48), MOST_DISAGREEMENT)


class Walks:
    """One kind of walk for a trial's queries. Each is taken only once it is asked for."""

    def __init__(
        self, model: AdaptiveModel, trial: Trial, training: Training, beam: float, *, thorough: bool
    ) -> None:
        self.model, self.trial, self.training = model, trial, training
        self.rule = model.rule(trial.k, training.request.weighted, beam, thorough=thorough)
        self.rule["near"] = 0  # so that the remoteness holds for any limit
        self.answers, self.remoteness = np.full(len(trial.exact), -1), np.zeros(len(trial.exact))
        self.nanoseconds = 0.0

    def take(self, wanted: Mask | bool) -> "Walks":
        todo, model = np.flatnonzero(wanted & (self.answers < 0)), self.model
        if len(todo):
            n_threads, weighted = self.training.request.n_threads, self.rule["weighted"]
            rows, distances, self.remoteness[todo], (_, coded, exact) = model.graph.neighbors(
                self.trial.queries[todo], self.rule, n_threads, self.trial.hidden[todo]
            )
            self.answers[todo] = self.training.ballot.count(rows, distances, weighted, False)
            width = model.state["codes"].shape[1] if coded else 0
            space = model.make_space(model.state["points"][:1])
            self.nanoseconds += coded * (12 + width / 12) + exact * distance_nanoseconds(space)
        return self

    def cost(self) -> float:
        """Return the mean nanoseconds of the walks taken so far."""
        return self.nanoseconds / max(int((self.answers >= 0).sum()), 1)


class Attempt:
    """A trial at one beam."""

    def __init__(self, model: AdaptiveModel, trial: Trial, training: Training, beam: float) -> None:
        self.trial = trial
        self.first, self.second = (
            Walks(model, trial, training, beam, thorough=thorough) for thorough in (False, True)
        )

    def answers(self, limits: Limits) -> Array:
        """Return the classes that `predict` would give."""
        again = self.first.take(True).remoteness > limits[0]
        scanned = again & (self.second.take(again).remoteness > limits[1])
        choices = [self.trial.exact, self.second.answers]
        return np.select([scanned, again], choices, self.first.answers)

    def losses(self, limits: Limits) -> Array:
        """Return 1 where only exact k-NN gives a query's class, -1 where only the walk does."""
        labels = self.trial.labels
        losses: Array = (self.trial.exact == labels) * 1.0 - (self.answers(limits) == labels)
        return losses

    def disagreement(self, limits: Limits) -> float:
        return float(np.mean(self.answers(limits) != self.trial.exact))

    def passes(self, limits: Limits) -> bool:
        labels, losses = self.trial.labels, self.losses(limits)
        beyond = np.bincount(labels, losses - TOLERATED_LOSS)
        excess = self.disagreement(limits) - MOST_DISAGREEMENT
        # One standard deviation is put down to chance. Shifted trials, many and small, get two.
        variances = np.bincount(labels, losses**2)
        if not self.trial.shifted:
            return bool((beyond <= np.sqrt(variances)).all() and excess <= 0)
        return bool(
            (beyond <= 2 * np.sqrt(variances)).all()
            and beyond.sum() <= np.sqrt(variances.sum())
            and excess <= 2 * np.sqrt(MOST_DISAGREEMENT / len(labels))
        )

    def loosest_limits(self) -> Limits:
        remoteness = self.first.take(True).remoteness.clip(max=LOOSEST_FAR)
        return float(np.clip(np.quantile(remoteness, 0.995), *LOOSEST_NEAR)), LOOSEST_FAR

    def priced_limits(self, scan_cost: float) -> list[tuple[float, Limits]]:
        """Return the limits to try, each with a query's mean nanoseconds, the cheapest first."""
        remoteness, loosest = self.first.take(True).remoteness, self.loosest_limits()
        levels = np.quantile(remoteness.clip(max=LOOSEST_FAR), 1 - np.array(SHARES_BEYOND)).tolist()
        self.second.take(remoteness >= levels[SHARES_BEYOND.index(0.01)])
        walk, second_walk = self.first.cost(), self.second.cost()
        priced = []
        # Where the sample stops well short of a limit, so does the evidence for it.
        for far in {min(1.25 * levels[0], LOOSEST_FAR), *levels}:
            scans = np.mean(remoteness > far) * scan_cost if far < remoteness.max() else 0
            for near in {min(level, far, loosest[0]) for level in levels}:
                cost = walk + np.mean(remoteness > near) * second_walk + scans
                priced.append((float(cost), (near, far)))
        return sorted(priced, key=lambda pair: (pair[0], -pair[1][1]))


def calibrate(
    state: State, trials: list[Trial], training: Training, scan_cost: float
) -> AdaptiveModel | None:
    """Return the model with the cheapest settings that pass, or None if a scan costs less."""
    rare = RareClasses(state, training.ballot.labels)
    model = AdaptiveModel({**state, "watched": rare.vertices()}, training.make_space)
    best: State | None = None
    lowest, beams, order = scan_cost, list(BEAMS), list(range(1, len(trials)))
    while beams:
        beam = beams.pop(0)
        if best is not None and beam > PATIENCE * best["beam"]:
            break
        attempts = [Attempt(model, trial, training, beam) for trial in trials]
        uniform, by_class = attempts[:2]
        if uniform.first.take(True).cost() >= lowest:
            break
        loosest = uniform.loosest_limits()
        if uniform.disagreement(loosest) > tolerated_disagreement(beam):
            continue
        if rare.watch_losers(by_class.trial.labels, by_class.losses(loosest)):
            model = AdaptiveModel({**state, "watched": rare.vertices()}, training.make_space)
            beams.insert(0, beam)
            continue
        for cost, limits in uniform.priced_limits(scan_cost):
            if cost >= lowest:
                break
            failed = next((at for at in order if not attempts[at].passes(limits)), None)
            if failed is None:
                best = {**model.state, "beam": beam, "near": limits[0], "far": limits[1]}
                lowest = cost
            else:  # it is the likeliest to fail again, which spares the others' walks
                order.sort(key=failed.__ne__)
    return None if best is None else AdaptiveModel(best, training.make_space)
