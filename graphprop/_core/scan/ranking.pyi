from ..points.space import Queries, Space
from ..typing import Floats, Slots

def nearest_candidates(
    space: Space, queries: Queries, offsets: Slots, candidates: Slots, k: int, n_threads: int
) -> tuple[Slots, Floats]: ...
def outsiders(rows: Slots, slots: Slots, distances: Floats) -> tuple[Slots, Floats]: ...
