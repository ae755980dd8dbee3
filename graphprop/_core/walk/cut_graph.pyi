from typing import TypedDict

from ..points.space import Queries
from ..typing import Array, Floats, Slots

class Rule(TypedDict):
    k: int
    beam: float
    reach: float
    band: float
    near: float
    thorough: bool
    coded: bool
    weighted: bool

class CutGraph:
    def __init__(self, index: object, tags: Array | None, watched: Array) -> None: ...
    def neighbors(
        self,
        queries: Array | Queries,
        rule: Rule,
        n_threads: int,
        hidden: Slots | None = None,
        trail: list[int] | None = None,
    ) -> tuple[Slots, Floats, Floats, tuple[float, int, int]]: ...
