from ..points.space import Space
from ..typing import Array, Mask
from .layer import Layer

def relink(
    space: Space, codes: Array, layer: Layer, degree: int, beam: int, n_threads: int
) -> tuple[Array, Mask]: ...
