import numpy as np

from ..points.space import Space
from ..typing import Array, Slots

def build_nsw(
    space: Space, links: int, beam: int, starts: int, rng: np.random.Generator
) -> tuple[Slots, Array]: ...
