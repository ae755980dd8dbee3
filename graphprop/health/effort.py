"""Recall against search effort: the setting that an adapter declares, raised step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._core.typing import Settings
from ..adapter import Setting
from ..audit.source import QuerySource
from ..audit.trial import FixedSample, Measurement
from ..report.parts import Curve

FIRST_FRACTION = 0.025


@dataclass(frozen=True)
class CurvePoint:
    """Recall at one value of the search setting."""

    #: The value of the setting.
    setting: float
    #: The estimate of recall there.
    recall: float
    #: The lower end of its interval.
    low: float
    #: The upper end of its interval.
    high: float
    #: How many rows were checked.
    samples: int


def describe_curve(setting: str, curve: Sequence[CurvePoint], in_force: Settings) -> Curve:
    points = [(point.setting, point.recall, point.low, point.high) for point in curve]
    return Curve("Recall against search effort", setting, points, in_force.get(setting))


def useful_range(setting: Setting, source: QuerySource) -> tuple[float, float]:
    """Return the lowest and the highest value that are worth trying."""
    lowest = max(setting.lowest, source.k * setting.at_least_k)
    highest = min(setting.ceiling, setting.highest)
    if setting.integer:
        highest = min(highest, source.graph.ids.size)
    return lowest, max(highest, lowest)


class EffortCurve:
    """Measures a sample at values of its graph's first tunable setting, and keeps the curve."""

    def __init__(self, fixed: FixedSample) -> None:
        self.fixed, self.graph = fixed, fixed.source.graph
        self.name, self.setting = next(iter(self.graph.tunable.items()))
        self.lowest, self.highest = useful_range(self.setting, fixed.source)
        self.measured: dict[float, Measurement] = {}

    @classmethod
    def of(cls, fixed: FixedSample) -> "EffortCurve | None":
        """Return None if the sample takes no search, or one without settings."""
        source = fixed.source
        return cls(fixed) if source.oracle is None and source.graph.tunable else None

    def at(self, value: float, *, count: int | None = None, give_up: bool = False) -> Measurement:
        if value not in self.measured:
            view = self.graph.with_settings(**{self.name: value})
            self.measured[value] = self.fixed.measure(view, count=count, give_up=give_up)
        return self.measured[value]

    def doublings(self, start: float) -> Iterator[float]:
        """Yield `start` and its doublings, ending with the highest value worth trying."""
        value = max(start, self.lowest)
        while value < self.highest:
            yield value
            value = 2 * value or FIRST_FRACTION
        yield max(self.highest, start)

    def curve(self) -> tuple[CurvePoint, ...]:
        results = ((value, self.measured[value].result) for value in sorted(self.measured))
        return tuple(CurvePoint(value, r.value, r.low, r.high, r.samples) for value, r in results)
