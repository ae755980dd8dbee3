from collections.abc import Callable, Sequence

from ..points.space import Queries, Space
from ..typing import Floats, Mask, Slots
from .layer import Layer
from .walk import Walker

class Searcher:
    space: Space
    layers: tuple[Layer, ...]
    entry: int
    def __init__(
        self, space: Space, layers: Sequence[Layer], entry: int, live: Mask | None
    ) -> None: ...
    def search(
        self,
        queries: Queries,
        k: int,
        beam: int,
        *,
        beam_counts_all: bool = False,
        stop_layer: int = 0,
        walks: int = 1,
        starts: int = 1,
        seed: int = 0,
        make_walker: Callable[[], Walker] | None = None,
        top_up: bool = False,
        n_threads: int = 1,
        trail: list[int] | None = None,
    ) -> tuple[Slots, Floats]: ...
