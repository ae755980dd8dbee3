"""The parts in which a result describes itself. They hold plain text and numbers, never markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

EXAMPLES_SHOWN = 8  # they fit on one line


class Figure(NamedTuple):
    """The one number that a page is about."""

    title: str
    name: str
    value: str
    #: Sentences that define it, and say how well it is known.
    explanation: Sequence[str]
    #: What was measured, by name.
    facts: Mapping[str, str]


class Card(NamedTuple):
    """A finding."""

    title: str
    summary: str
    advice: str
    evidence: Mapping[str, Any]
    serious: bool


class Curve(NamedTuple):
    """Recall against a setting. Each point is the setting, the recall and its two bounds."""

    title: str
    x_label: str
    points: Sequence[tuple[float, float, float, float]]
    marked: float | None


class Tradeoff(NamedTuple):
    """Recall against latency.

    Each point is a label, the seconds, the recall, its two bounds, and whether it was chosen.
    """

    title: str
    points: Sequence[tuple[str, float, float, float, float, bool]]


class Bars(NamedTuple):
    """`counts[i]` is drawn at i."""

    title: str
    x_label: str
    counts: Sequence[int]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


Part: TypeAlias = Figure | Card | Curve | Tradeoff | Bars | Table


class Describable(Protocol):
    def headline(self) -> str | None: ...
    def summary(self) -> str: ...
    def describe(self) -> Iterable[Part]: ...


def examples(ids: Sequence[Any]) -> str:
    return ", ".join(map(str, ids[:EXAMPLES_SHOWN])) + ", ..." * (len(ids) > EXAMPLES_SHOWN)


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
