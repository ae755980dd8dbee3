"""The parts in which a result describes itself. They hold plain text and numbers, never markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

EXAMPLES_SHOWN = 8  # they fit on one line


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


class Bars(NamedTuple):
    """`counts[i]` is drawn at i."""

    title: str
    x_label: str
    counts: Sequence[int]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


Part: TypeAlias = Card | Curve | Bars | Table


class Describable(Protocol):
    def headline(self) -> str | None: ...
    def describe(self) -> Iterable[Part]: ...


def examples(ids: Sequence[Any]) -> str:
    return ", ".join(map(str, ids[:EXAMPLES_SHOWN])) + ", ..." * (len(ids) > EXAMPLES_SHOWN)
