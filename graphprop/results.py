"""What all results share."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._core.oracle import Meter
from ._core.typing import Settings
from .report.parts import Part


@dataclass(frozen=True)
class Cost:
    """What a check asked of the graph. The same seed gives the same counts."""

    #: Reads of a neighbour, a degree or a point, which is the query complexity.
    queries: int = 0
    #: Pairs of points compared, whether by a bound or exactly.
    distances: int = 0
    #: Searches that the index ran.
    searches: int = 0

    @classmethod
    def of(cls, meter: Meter) -> "Cost":
        return cls(meter.queries, meter.distances, meter.searches)


class Result:
    """Base of the frozen dataclasses that algorithms return. Each prints as plain sentences."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as values that strict JSON can hold; infinity becomes None."""
        fields: dict[str, Any] = plain(self)
        return fields

    def headline(self) -> str | None:
        """Return the heading of a report on this result, if it can lead one."""
        return None

    def summary(self) -> str:
        """Return the sentences that a report shows under its heading."""
        return str(self).partition("\n")[0]

    def describe(self) -> Iterator[Part]:
        """Yield the findings, charts and tables that a report shows of this result."""
        yield from ()

    def _repr_html_(self) -> str:
        from .report.page import fragment  # only a notebook should pay for loading it

        return fragment(self, verdict=self.headline())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = (one for one in dataclasses.fields(value) if one.metadata.get("serialize", True))
        return {one.name: plain(getattr(value, one.name)) for one in fields}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, (int, str)) else str(value)


def describe_settings(settings: Settings) -> str:
    shown = (f"{one:g}" if isinstance(one, float) else str(one) for one in settings.values())
    return ", ".join(f"{name}={value}" for name, value in zip(settings, shown, strict=True))


def conditions(metric: str, settings: Settings, lossy: bool = False) -> str:
    caveat = "judged on the index's lossy vectors, not the originals" if lossy else ""
    return ", ".join(filter(None, [metric, describe_settings(settings), caveat]))


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"
