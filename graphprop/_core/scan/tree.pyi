from ..points.space import DenseSpace, Queries
from ..typing import Floats, Slots

MAX_TREE_DIM: int

class Tree:
    order: Slots
    def __init__(self, space: DenseSpace, slots: Slots) -> None: ...
    def nearest(
        self, queries: Queries, k: int, radii: Floats | None, n_threads: int
    ) -> tuple[Slots, Floats, int]: ...
