from typing import Any

from ..typing import Slots
from .space import Space

def check_structure(matrix: Any) -> None: ...

class SparseSpace(Space):
    points: Any
    rows: Slots | None
    metric: str
    def __init__(self, points: Any, metric: str, rows: Slots | None = None) -> None: ...
    def vectors(self, slots: Slots) -> Any: ...
