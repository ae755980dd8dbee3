"""Chooses the cheapest effort at which a walk is as good as exact k-NN in every class."""

import numpy as np

from .._core.typing import Array, Mask
from .._core.walk.cut_graph import CutGraph
from ..neighbors.index import Effort, NeighborIndex
from ..planning.search import exact_nanoseconds, walk_nanoseconds
from .model import Request
from .rare import TOLERATED_LOSS, RareClasses
from .validation import ValidationSampler, ValidationSet

# None is narrower, as hidden training points can be easier than queries: video frames have twins.
BEAMS = (32, 40, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096)
# A wider beam may spare second walks and scans. Beyond this many times the best, it seldom does.
PATIENCE = 3
# The limits of remoteness that are tried leave these shares of the uniform sample beyond them.
SHARES_BEYOND = (0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
# No sample foresees every query. Whatever it says, a walk is repeated beyond what 99.5% of
# the sample reaches, taken within this range, and is never trusted beyond the last figure.
LOOSEST_NEAR, LOOSEST_FAR = (1.5, 2.0), 2.5
# No set may disagree with exact k-NN more often than the 2 points that a class may lose.
MOST_DISAGREEMENT = 0.02
FIRST, THOROUGH = 0, 1

#: The remoteness beyond which a query is walked again, and that beyond which it is then scanned.
Limits = tuple[float, float]


def tolerated_disagreement(beam: float) -> float:
    """Half a percent; up to 2% where agreement comes so slowly that the labels are mostly noise."""
    return min(max(0.005, 0.005 * beam / 48), MOST_DISAGREEMENT)


class Calibration:
    """Walks an index on validation sets."""

    def __init__(self, index: NeighborIndex, sampler: ValidationSampler, request: Request) -> None:
        self.index, self.sampler, self.request = index, sampler, request
        vertices, labels = index.members.vertices(), sampler.ballot.labels
        #: The label that each vertex's rows share, or else -1.
        self.tags = tags = np.full(index.space.size, -1, np.int32)
        tags[vertices] = labels
        tags[vertices[tags[vertices] != labels]] = -1
        self.rare = RareClasses(vertices, labels)
        #: The vertices that every query is compared with, at the cheapest effort so far.
        self.watched = self.rare.vertices()
        self.graph = CutGraph(index, tags, self.watched)

    def cheapest_effort(self) -> Effort | None:
        """Return None if a scan costs less than any that passes."""
        lowest = scan_cost = exact_nanoseconds(self.index.space, len(self.index.members.rows))
        sets = self.sampler.sets()
        best: Effort | None = None
        beams, order = list(BEAMS), list(range(1, len(sets)))
        while beams and (best is None or beams[0] <= PATIENCE * best.beam):
            beam = beams.pop(0)
            scores = [Score(self, one, beam) for one in sets]
            uniform, by_class = scores[:2]
            if uniform.cost(FIRST) >= lowest:
                break
            loosest = uniform.loosest_limits()
            if uniform.disagreement(loosest) > tolerated_disagreement(beam):
                continue
            if self.rare.watch_losers(by_class.held_out.labels, by_class.losses(loosest)):
                self.graph = CutGraph(self.index, self.tags, self.rare.vertices())
                beams.insert(0, beam)
                continue
            for cost, limits in uniform.priced_limits(scan_cost):
                if cost >= lowest:
                    break
                failed = next((at for at in order if not scores[at].passes(limits)), None)
                if failed is None:
                    best, lowest, self.watched = Effort(beam, *limits), cost, self.rare.vertices()
                else:  # it is the likeliest to fail again, which spares the others' walks
                    order.sort(key=failed.__ne__)
        return best


class Score:
    """How one beam does on a validation set. A walk is taken only once it is asked for."""

    def __init__(self, on: Calibration, held_out: ValidationSet, beam: float) -> None:
        self.on, self.held_out, self.beam = on, held_out, beam
        # Each has an entry for first walks, and one for thorough ones.
        self.classes = np.full((2, len(held_out.exact)), -1)
        self.remoteness, self.nanoseconds = np.zeros(self.classes.shape), np.zeros(2)

    def walk(self, kind: int, wanted: Mask | bool = True) -> Array:
        """Return the queries' remoteness after the FIRST or the THOROUGH walk."""
        todo, on = np.flatnonzero(wanted & (self.classes[kind] < 0)), self.on
        if len(todo):
            weighted, effort = on.request.weighted, Effort(self.beam, 0)  # to hold for any limit
            rule = on.index.rule(on.sampler.k, weighted, effort, thorough=kind == THOROUGH)
            rows, distances, self.remoteness[kind, todo], (_, coded, exact) = on.graph.neighbors(
                self.held_out.queries[todo], rule, on.request.n_threads, self.held_out.hidden[todo]
            )
            self.classes[kind, todo] = on.sampler.ballot.count(rows, distances, weighted, False)
            # Watched codes stay in the cache, where a score costs about a sixth.
            coded -= min(coded, len(todo) * len(on.rare.vertices())) * 5 // 6
            width = on.index.codes.coder.width if on.index.codes else 0
            self.nanoseconds[kind] += walk_nanoseconds(on.index.space, width, coded, exact)
        return np.asarray(self.remoteness[kind])

    def cost(self, kind: int, wanted: Mask | bool = True) -> float:
        """Return the mean nanoseconds of these walks, and of any taken before."""
        self.walk(kind, wanted)
        return float(self.nanoseconds[kind] / max((self.classes[kind] >= 0).sum(), 1))

    def answers(self, limits: Limits) -> Array:
        """Return the classes that `predict` would give."""
        again = self.walk(FIRST) > limits[0]
        scanned = again & (self.walk(THOROUGH, again) > limits[1])
        choices = [self.held_out.exact, self.classes[THOROUGH]]
        return np.asarray(np.select([scanned, again], choices, self.classes[FIRST]))

    def losses(self, limits: Limits) -> Array:
        """Return 1 where only exact k-NN gives a query's class, -1 where only the walk does."""
        labels = self.held_out.labels
        losses: Array = (self.held_out.exact == labels) * 1.0 - (self.answers(limits) == labels)
        return losses

    def disagreement(self, limits: Limits) -> float:
        return float(np.mean(self.answers(limits) != self.held_out.exact))

    def passes(self, limits: Limits) -> bool:
        labels, shift, losses = self.held_out.labels, self.held_out.shift, self.losses(limits)
        beyond = np.bincount(labels, losses - TOLERATED_LOSS)
        excess = self.disagreement(limits) - MOST_DISAGREEMENT
        # One standard deviation is put down to chance. Shifted sets, many and small, get two.
        variances = np.bincount(labels, losses**2)
        if not shift:
            return bool((beyond <= np.sqrt(variances)).all() and excess <= 0)
        # Many blends are near ties, so only what they lose counts.
        agrees = shift == "blend" or excess <= 2 * np.sqrt(MOST_DISAGREEMENT / len(labels))
        holds = (beyond <= 2 * np.sqrt(variances)).all() and beyond.sum() <= variances.sum() ** 0.5
        return bool(agrees and holds)

    def loosest_limits(self) -> Limits:
        remoteness = self.walk(FIRST).clip(max=LOOSEST_FAR)
        return float(np.clip(np.quantile(remoteness, 0.995), *LOOSEST_NEAR)), LOOSEST_FAR

    def priced_limits(self, scan_cost: float) -> list[tuple[float, Limits]]:
        """Return the limits to try, each with a query's mean nanoseconds, the cheapest first."""
        remoteness, loosest = self.walk(FIRST), self.loosest_limits()
        levels = np.quantile(remoteness.clip(max=LOOSEST_FAR), 1 - np.array(SHARES_BEYOND)).tolist()
        walk = self.cost(FIRST)
        second_walk = self.cost(THOROUGH, remoteness >= levels[SHARES_BEYOND.index(0.01)])
        priced = []
        # Where the sample stops well short of a limit, so does the evidence for it.
        for far in {min(1.25 * levels[0], LOOSEST_FAR), *levels}:
            scans = np.mean(remoteness > far) * scan_cost if far < remoteness.max() else 0
            for near in {min(level, far, loosest[0]) for level in levels}:
                cost = walk + np.mean(remoteness > near) * second_walk + scans
                priced.append((float(cost), (near, far)))
        return sorted(priced, key=lambda pair: (pair[0], -pair[1][1]))
