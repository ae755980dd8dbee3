"""The result of `tune`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..audit import RecallResult
from ..report.parts import Part, Table, Tradeoff, duration
from ..results import Result, describe_settings, percent
from .effort import CurvePoint, describe_curve
from .latency import Latency


@dataclass(frozen=True)
class Combination:
    """Recall and latency at one combination of settings."""

    #: The value of each setting that was varied.
    settings: dict[str, Any]
    #: The estimate of recall there.
    recall: float
    #: The lower end of its interval.
    low: float
    #: The upper end of its interval.
    high: float
    #: How many rows were checked.
    samples: int
    #: Whether it is shown to reach the target.
    passed: bool
    #: Whether it is the one to use.
    chosen: bool = field(compare=False)
    #: The time of one query; None if the library cannot be timed.
    latency: Latency | None = field(compare=False)


@dataclass(frozen=True)
class Tuning(Result):
    """The outcome of `tune`. It is true only if some settings reach the target."""

    #: For `Graph.with_settings`; None if no settings reach the target.
    settings: dict[str, Any] | None
    #: Recall at those settings, or else at the best ones tried.
    recall: RecallResult
    #: The recall that was asked for.
    target: float
    #: The least probability that `settings` reach it, however many were tried. It is no guarantee
    #: if the recall is `estimated`.
    confidence: float
    #: Why no settings reach the target; None if some do.
    reason: str | None
    #: The name of the setting, such as "ef". Of several, the first that is a number.
    setting: str
    #: Recall at each number tried for it, with the other settings as in `recall`.
    curve: tuple[CurvePoint, ...]
    #: The time of one query at the settings of `recall`; None if the library cannot be timed.
    latency: Latency | None = field(compare=False)
    #: Every combination that was measured.
    tried: tuple[Combination, ...]
    #: A line of Python that applies `settings` to a source called `index`, if there is one.
    code: str | None

    @property
    def reached(self) -> bool:
        """Whether any settings reach the target."""
        return self.settings is not None

    def __bool__(self) -> bool:
        return self.reached

    def verdict(self) -> str:
        """Return one sentence that says which settings to use."""
        recall, names = self.recall, list(self.tried[0].settings)
        if self.settings is None:
            tried = f"{'combination' if names[1:] else 'value'} of {' and '.join(names)}"
            return f"No {tried} is shown to reach recall@{recall.k} of {self.target:g}."
        use = describe_settings({name: self.settings[name] for name in names})
        digits = max(3, math.ceil(-math.log10(1 - self.target)) + 1)
        low = math.floor(recall.low * 10**digits) / 10**digits
        value, least = f"{recall.value:.{digits}f}", f"at least {low:.{digits}f}"
        if recall.estimated:
            return f"Use {use}: recall@{recall.k} is estimated as {value}, and as {least}."
        certainty = f"{percent(self.confidence)} confidence"
        return f"Use {use}: recall@{recall.k} is {value}, and {least} with {certainty}."

    def headline(self) -> str:
        return self.verdict()

    def summary(self) -> str:
        return " ".join(str(self).splitlines())

    def table(self) -> Table:
        """Return what was tried, as a report and the command show it."""
        rows = [
            (
                describe_settings(one.settings),
                f"{one.recall:.3f} ({one.low:.3f} to {one.high:.3f})",
                duration(one.latency.p50) if one.latency else "",
                duration(one.latency.p95) if one.latency else "",
                "chosen" if one.chosen else "passes" if one.passed else "",
            )
            for one in self.tried
        ]
        return Table("Settings tried", ["Settings", "Recall", "p50", "p95", "Outcome"], rows)

    def describe(self) -> Iterator[Part]:
        points = [
            (describe_settings(c.settings), c.latency.p50, c.recall, c.low, c.high, c.chosen)
            for c in self.tried
            if c.latency
        ]
        if points:
            yield Tradeoff("Recall against latency", points)
        if self.curve[1:]:
            yield describe_curve(self.setting, self.curve, self.recall.settings)
        yield self.table()
        yield from self.recall.describe()

    def __str__(self) -> str:
        if self.settings is None:
            return f"{self.verdict()} {self.reason}"
        lines = [self.verdict()]
        if self.latency:
            p50, p95 = duration(self.latency.p50), duration(self.latency.p95)
            lines.append(f"One query takes {p50} at the median, and {p95} at the 95th percentile.")
        if self.code:
            lines.append(f"To apply it: {self.code}")
        return "\n".join(lines)
