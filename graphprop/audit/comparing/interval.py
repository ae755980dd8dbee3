"""Bounds the mean of paired differences in recall, whenever the sampling stops."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.betting import lower_bound
from ..._core.typing import Floats
from ..interval import Estimate
from ..stand_ins.methods import Correction, LeaveOut, Replay
from .run import RECALL, RECALL_WITH_TWINS, WEIGHT

# Most differences are 0, and against those only the boldest stake wins soon. The ladder of stakes
# gives it under a third of the wealth, so here it also gets most of the risk to itself.
BOLD_STAKE, BOLD_SHARE = 0.98, 0.8
CORRECTIONS: dict[str, Correction] = {one.name: one.correction for one in (Replay, LeaveOut)}


def paired_estimate(differences: Floats, confidence: float, population: int | None) -> Estimate:
    """`differences` were drawn without replacement from `population`, or independently if None."""
    mean, count = round(float(differences.mean()), 12), len(differences)
    if count == population:
        return Estimate(mean, mean, mean, count, exact=True)
    risk = (1 - confidence) / 2
    low, high = (sign * _lower_bound(sign * differences, risk, population) for sign in (1, -1))
    return Estimate(mean, min(low, mean), max(high, mean), count)


def estimate_by_stand_ins(
    before: Floats, after: Floats, flattery: "Flattery", confidence: float
) -> Estimate:
    """Estimate the difference for new queries from two tables of stand-ins' scores.

    As for one recall, the range spans the figures without twins and with them. Its
    `sampling_margin` is the part of its width that more samples would remove.
    """
    weights, figures = (before[:, WEIGHT] + after[:, WEIGHT]) / 2, []
    for side, column in enumerate((RECALL, RECALL_WITH_TWINS)):
        if column == RECALL_WITH_TWINS or not weights.any():
            # If no group of copies could be hidden, nothing is known of queries without twins.
            spread, weights = 1 if weights.any() else math.inf, np.ones(len(weights))
        else:
            spread = np.sqrt(np.mean(weights**2)) / weights.mean()
        plain = paired_estimate(after[:, column] - before[:, column], confidence, None)
        means = (np.average(table[:, column], weights=weights) for table in (before, after))
        least, usual, most = flattery.shifts(side, *means)
        below, above = (
            spread * max(abs(plain.value - end), 1e-12) for end in (plain.low, plain.high)
        )
        figures.append([usual, least - below, most + above, least, most])
    ends = np.clip(figures, -1, 1).round(12)
    (_, low, _, least, _), (_, _, high, _, most) = ends.min(0).tolist(), ends.max(0).tolist()
    noise = max(least - low, high - most)
    return Estimate(float(ends[0, 0]), low, high, len(before), sampling_margin=noise)


class Flattery(NamedTuple):
    """How far stand-ins may misjudge each of two indexes."""

    methods: tuple[str, str]
    #: Each one's `Run.slack`.
    slacks: tuple[tuple[float, ...], tuple[float, ...]]
    #: True for one index at two settings. Its stand-ins then err the same way at both, whereas
    #: those of two indexes may err in opposite ways.
    alike: bool

    def shifts(self, side: int, *means: float) -> tuple[float, float, float]:
        """Return the least, usual and greatest difference that these two means can stand for."""
        ranges = []
        for method, slack, mean in zip(self.methods, self.slacks, means, strict=True):
            fit, scale = CORRECTIONS[method], slack[side]
            corners = [
                c * scale + e * fit.of_misses for c in (fit.least, fit.most) for e in (-1, 1)
            ]
            ranges.append(mean + (1 - mean) * np.array([fit.usual * scale, *corners]))
        before, after = ranges
        possible = after - before if self.alike else after[:, None] - before
        return possible.min(), after[0] - before[0], possible.max()


def _lower_bound(differences: Floats, risk: float, population: int | None) -> float:
    if population:
        return 2 * lower_bound((differences + 1) / 2, risk, population) - 1
    ladder = 2 * lower_bound((differences + 1) / 2, risk * (1 - BOLD_SHARE)) - 1
    # The product of (1 + stake * difference) / (1 + stake * mean) is a fair game, so by Ville's
    # inequality it ever reaches 1 / risk with probability at most risk. Solve that for the mean.
    wealth = np.log1p(BOLD_STAKE * differences).cumsum() + math.log(risk * BOLD_SHARE)
    growth = (wealth / np.arange(1, len(wealth) + 1)).max()
    return max(ladder, math.expm1(growth) / BOLD_STAKE)


def samples_to_decide(differences: Floats, threshold: float, confidence: float) -> float:
    """Return about how many differences like these would put the interval on one side."""
    gap, doubt = abs(differences.mean() - threshold), math.log(2 / (1 - confidence) / BOLD_SHARE)
    if not gap:
        return math.inf
    stakes = BOLD_STAKE * 0.6 ** np.arange(16)
    growth = stakes * gap - stakes**2 * (differences.var() + gap**2) / 2
    return float(2 * doubt / growth.max()) if growth.max() > 0 else math.inf
