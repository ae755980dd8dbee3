from ..points.space import Queries, Space
from ..typing import Array, Floats, Mask, Slots
from .layer import Layer

class Refiner:
    def __init__(
        self,
        space: Space,
        layer: Layer,
        live: Mask | None,
        codes: Array | None = None,
        query_codes: Array | None = None,
        offsets: Array | None = None,
        band: float = 0,
    ) -> None: ...
    def nearest(
        self, queries: Queries, k: int, beam: int, n_threads: int
    ) -> tuple[Slots, Floats]: ...
