"""The result of a comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ...report.parts import Figure, Part, Table
from ...results import Result, conditions, percent
from ..grading import group_name
from ..result import SAMPLED

GROUPS_NAMED = 3  # the others are in `.groups`


@dataclass(frozen=True)
class Measured:
    """One of the two things that were compared."""

    #: Its recall on the sample.
    value: float
    #: The name of the adapter that reads it.
    backend: str
    #: How many live, allowed points it holds.
    points: int
    #: The search settings that were in force.
    settings: dict[str, Any]
    #: As in `RecallResult`.
    method: Literal["stored", "queries", "replay", "leave-one-out"]
    #: True if only its rounded or compressed vectors were at hand.
    lossy_vectors: bool
    #: How many of the ids that its searches returned are forbidden by the filter.
    leaked: int


@dataclass(frozen=True)
class Comparison(Result):
    """How recall@k changed. It is true only if it passed."""

    #: "graph" averages over stored points, "query" over new queries.
    kind: Literal["graph", "query"]
    #: Recall after, less recall before.
    difference: float
    #: The interval's lower end.
    low: float
    #: The interval's upper end.
    high: float
    #: The least probability that the interval holds the true difference.
    confidence: float
    #: The drop in recall that is accepted.
    tolerance: float
    #: False if recall fell by more than `tolerance`, overall or in a group, or if `after` leaks.
    #: True if it is shown not to have fallen that far overall. None if that is undecided.
    passed: bool | None
    #: True if stored points stood in for queries. The range is then an estimate, not a theorem.
    estimated: bool
    #: True if every point was checked.
    exact: bool
    #: How many queries or points were scored on both sides.
    samples: int
    #: How many of those lost true neighbours.
    worse: int
    #: How many of those gained some.
    better: int
    #: How many queries were set aside, because they are rows of an index.
    stored_queries: int
    #: The reference.
    before: Measured
    #: What was judged.
    after: Measured
    #: The comparison within each group, worst first. Their intervals hold all together.
    groups: dict[Any, "Comparison"] | None
    #: What to do next, and anything else that the reader should know.
    note: str | None
    #: Neighbours a row, the point itself not counted.
    k: int
    #: The name of the metric.
    metric: str

    def __bool__(self) -> bool:
        return self.passed is True

    def headline(self) -> str:
        word = {True: "Better" if self.low > 0 else "No worse", False: "Worse", None: "Undecided"}
        return (
            f"{word[self.passed]}: {self.kind} recall@{self.k} went from "
            f"{self.before.value:.3f} to {self.after.value:.3f}{self._other_failure()}."
        )

    def _other_failure(self) -> str:
        if self.after.leaked:
            forbidden = f"{self.after.leaked:,} ids that the partition or filter forbids"
            return f", and the searches now return {forbidden}"
        failed = [(name, one) for name, one in (self.groups or {}).items() if one.passed is False]
        if not failed:
            return ""
        named = ", ".join(
            f"{group_name(name)} by {-one.difference:.3f}" for name, one in failed[:GROUPS_NAMED]
        )
        rest = ", among others" * (len(failed) > GROUPS_NAMED)
        return f", and fell in {len(failed):,} of {len(self.groups or ()):,} groups: {named}{rest}"

    def figure(self) -> str:
        """Return the difference with its interval and sample size."""
        sample = f"{self.samples:,} {'stand-ins' if self.estimated else SAMPLED[self.after.method]}"
        if self.stored_queries:
            sample += f"; {self.stored_queries:,} that are rows of an index were set aside"
        if self.exact:
            return f"{self.difference:+.4f} (exact, over all {sample})"
        kind = "estimated range" if self.estimated else f"{percent(self.confidence)} interval"
        return f"{self.difference:+.4f} ({kind} {self.low:+.4f} to {self.high:+.4f}, from {sample})"

    def _reason(self) -> str:
        if self.high < -self.tolerance:
            return f"a drop of more than the tolerance of {self.tolerance:g}"
        if self.low >= -self.tolerance:
            return f"which rules out a drop of more than {self.tolerance:g}"
        if self.high < 0:
            return f"so recall fell, but perhaps by less than the tolerance of {self.tolerance:g}"
        return f"which leaves open a drop of more than {self.tolerance:g}"

    def __str__(self) -> str:
        sentences = [self.headline(), f"The difference is {self.figure()}, {self._reason()}."]
        if self.before.points != self.after.points:
            sentences.append(
                f"The points went from {self.before.points:,} to {self.after.points:,}, "
                "and each side was judged on its own."
            )
        return " ".join(filter(None, [*sentences, self.note]))

    def describe(self) -> Iterator[Part]:
        yield Figure(
            "Comparison",
            f"change in {self.kind} recall@{self.k}",
            f"{self.difference:+.3f}",
            [
                f"Recall is the share of the {self.k} true nearest neighbours that are found.",
                f"Of {self.samples:,} scored both before and after, {self.worse:,} got worse and "
                f"{self.better:,} got better.",
            ],
            {},
        )
        rows = [
            (
                name,
                f"{one.value:.3f}",
                f"{one.backend}, {one.points:,} points",
                conditions(self.metric, one.settings, one.lossy_vectors),
            )
            for name, one in (("Before", self.before), ("After", self.after))
        ]
        yield Table("Before and after", ["", "Recall", "Source", "Measured with"], rows)
        if self.groups:
            header = ["Group", "Before", "After", "Difference", "Verdict"]
            yield Table("Change in each group", header, self.group_rows())

    def group_rows(self) -> list[tuple[Any, str, str, str, str]]:
        """Return each group's label, two recalls, difference and verdict, as they are shown."""
        word = {True: "no worse", False: "worse", None: "undecided"}
        return [
            (
                name,
                f"{one.before.value:.3f}",
                f"{one.after.value:.3f}",
                one.figure(),
                word[one.passed],
            )
            for name, one in (self.groups or {}).items()
        ]
