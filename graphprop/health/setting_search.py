"""Which settings `tune` tries: values of one, or combinations of several."""

import math
import operator
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from .._core.typing import Settings
from ..adapter import Setting
from ..audit import RecallResult
from ..audit.trial import FixedSample
from .effort import FIRST_FRACTION, EffortCurve

# The search ends when the passing value is within this factor of a failing one.
RESOLUTION = 1.1
FINEST_FRACTION = 1e-4
TYPICAL_SLOPE = 1.3

#: For each setting, a position in its ladder of values.
Rungs: TypeAlias = tuple[int, ...]


def search_one_setting(effort: EffortCurve, target: float) -> list[RecallResult]:
    """Recall rises with the setting, so a wrong pass needs the one bound at the border to fail."""
    failing: list[float] = []
    passing, value = math.inf, effort.lowest
    while value not in effort.measured:
        result = effort.at(value, give_up=True).result
        if result.leaked:
            return [result]
        if result.passed:
            passing = value
        else:
            failing.append(value)
        if not failing or passing <= max(RESOLUTION * failing[-1], 0.01):
            break
        if passing == math.inf and result.value == 1:  # nothing is gained beyond a flawless sample
            break
        value = _next_value(effort, failing, passing, target)
    return [effort.measured[value].result for value in sorted(effort.measured)]


def _next_value(effort: EffortCurve, failing: list[float], passing: float, target: float) -> float:
    """Aim at the border, as the share missed falls with about a power of the setting."""

    def excess(value: float) -> float:
        """The logarithm of the share that a full sample would leave unproven, over that allowed."""
        result = effort.measured[value].result
        margin = (result.value - result.low) * (result.samples / len(effort.fixed.sample)) ** 0.5
        return math.log(max(1 - result.value + margin, 1e-9) / (1 - target))

    low, unit = failing[-1], 1 if effort.setting.integer else FINEST_FRACTION
    if low:
        other, slope = passing, TYPICAL_SLOPE
        if passing == math.inf:
            other = failing[-2] if len(failing) > 1 else 0
        if other:
            slope = (excess(low) - excess(other)) / math.log(other / low)
        value = 1.02 * low * math.exp(min(excess(low) / max(slope, 1e-3), math.log(2)))
    else:
        value = min(FIRST_FRACTION, passing / 2)
    # Near either end, step just so far that the expected outcome ends the search.
    steps = max(math.floor(max(value, low * RESOLUTION) / unit), round(low / unit) + 1)
    if passing < math.inf:
        steps = min(steps, math.ceil(passing / RESOLUTION / unit), round(passing / unit) - 1)
    return min(round(steps * unit, 4), effort.highest)


def ladder(setting: Setting, lowest: float, highest: float, per_doubling: int) -> list[float]:
    """Return rounded values that rise by one factor from `lowest` to `highest`."""
    first = lowest or FIRST_FRACTION
    count = math.ceil(per_doubling * math.log2(max(highest / first, 1)))
    exact = (first * 2 ** (rung / per_doubling) for rung in range(count))
    rounded = (round(value) if setting.integer else float(f"{value:.2g}") for value in exact)
    return sorted({lowest, highest, *(value for value in rounded if lowest < value < highest)})


class Frontier:
    """Looks for the combinations that pass, and in which no setting can be lowered.

    That recall rises with each setting only guides it. A combination passes by its own bound.
    """

    def __init__(
        self,
        sample: FixedSample,
        fixed: Settings,
        ladders: Mapping[str, Sequence[float]],
        per_doubling: int,
    ) -> None:
        self.sample, self.ladders, self.step = sample, ladders, per_doubling
        self.graph = sample.source.graph.with_settings(**fixed)
        self.top = tuple(len(values) - 1 for values in ladders.values())
        self.measured: dict[Rungs, RecallResult] = {}

    def search(self) -> list[RecallResult]:
        """Return the result of every combination tried. Without ladders, there is just one."""
        if (passing := self._climb()) is not None:
            axes = range(len(self.top))
            first = self._lowered(passing, axes)
            for axis in axes:
                self._trade(first, axis)
        return [self.measured[rungs] for rungs in sorted(self.measured)]

    def _climb(self) -> Rungs | None:
        """Double all of the index's own settings together, since any of them may hold it back."""
        rungs = tuple(
            min(bisect_left(values, self.graph.settings.get(name, 0)), len(values) - 1)
            for name, values in self.ladders.items()
        )
        while not self._passes(rungs):
            result = self.measured[rungs]
            if rungs == self.top or result.leaked or result.value == 1:
                return None
            rungs = tuple(map(min, (rung + self.step for rung in rungs), self.top))
        return rungs

    def _trade(self, rungs: Rungs, axis: int) -> None:
        """Double one setting for as long as that lets the others fall."""
        others = [other for other in range(len(rungs)) if other != axis]
        while rungs[axis] < self.top[axis]:
            raised = _moved(rungs, axis, min(rungs[axis] + self.step, self.top[axis]))
            if (traded := self._lowered(raised, others)) == raised:
                return
            rungs = self._lowered(traded, [axis])

    def _lowered(self, rungs: Rungs, axes: Iterable[int]) -> Rungs:
        for axis in axes:
            below = [_moved(rungs, axis, rung) for rung in range(rungs[axis])]
            rungs = _moved(rungs, axis, bisect_left(below, True, key=self._passes))
        return rungs

    def _passes(self, rungs: Rungs) -> bool:
        if rungs not in self.measured:
            failed = (other for other, result in self.measured.items() if not result.passed)
            if any(all(map(operator.le, rungs, other)) for other in failed):
                return False
            settings: dict[str, Any] = {
                name: values[rung]
                for (name, values), rung in zip(self.ladders.items(), rungs, strict=True)
            }
            view = self.graph.with_settings(**settings)
            self.measured[rungs] = self.sample.measure(view, give_up=True).result
        return bool(self.measured[rungs].passed)


def _moved(rungs: Rungs, axis: int, rung: int) -> Rungs:
    return (*rungs[:axis], rung, *rungs[axis + 1 :])
