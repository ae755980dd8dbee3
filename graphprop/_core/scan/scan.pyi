from ..points.space import Queries, Space
from ..typing import Array, Floats, Slots

class Scan:
    def __init__(
        self,
        space: Space,
        targets: Slots | None,
        queries: Queries,
        k: int,
        radii: Floats | None,
        frame: tuple[Floats, float, Array | None] | None,
        n_threads: int,
        span: int = 0,
    ) -> None: ...
    def select(self, first: int, stop: int) -> int: ...
    def feed(self, start: int, stop: int) -> None: ...
    def nearest(self) -> tuple[Slots, Floats]: ...
