from collections.abc import Iterable

from numpy.typing import ArrayLike

from .typing import Array, Slots

class Meter:
    degrees: int
    neighbors: int
    points: int
    distances: int
    searches: int
    @property
    def queries(self) -> int: ...

def flatten_rows(rows: Array | Iterable[ArrayLike]) -> tuple[Slots, Slots]: ...

class Oracle:
    size: int
    def __init__(self, size: int) -> None: ...
    def read_degrees(self, vertices: Slots, meter: Meter) -> Slots: ...
    def read_neighbors(self, vertices: Slots, meter: Meter) -> tuple[Slots, Slots]: ...
    def survey(self) -> Slots: ...

class ArrayOracle(Oracle):
    entries: Array
    offsets: Slots | None
    def __init__(self, entries: Array, offsets: Array | None = None) -> None: ...
    @property
    def fixed_width(self) -> bool: ...
