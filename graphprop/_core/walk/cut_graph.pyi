from typing import TypedDict

from ..points.space import Space
from ..typing import Array, Floats, Slots
from .codes import Coder, Router
from .layer import Layer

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
    def __init__(
        self,
        space: Space,
        layer: Layer,
        row_starts: Array,
        rows: Array,
        tags: Array,
        starts: Array,
        coder: Coder | None,
        codes: Array | None,
        router: Router | None,
        cluster_starts: Array,
        watched: Array,
        spacings: Array | None,
        unit: float,
    ) -> None: ...
    def neighbors(
        self,
        queries: Array,
        rule: Rule,
        n_threads: int,
        masked: Slots | None = None,
        trail: list[int] | None = None,
    ) -> tuple[Slots, Floats, Floats, tuple[float, int, int]]: ...
