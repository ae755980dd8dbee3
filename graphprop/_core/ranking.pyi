from .._typing import Floats, Slots
from .space import Probes, Space

def nearest_candidates(
    space: Space, probes: Probes, offsets: Slots, candidates: Slots, k: int, n_threads: int
) -> tuple[Slots, Floats]: ...
def outsiders(rows: Slots, slots: Slots, distances: Floats) -> tuple[Slots, Floats]: ...
