from numpy.typing import DTypeLike

from ..points.space import DenseSpace
from ..typing import Array, Floats, Slots

RESIDUAL_BYTES: int

class Coder:
    centre: Floats
    gain: float
    basis: Array | None
    normalize: bool
    residual_mean: float
    correlation: float
    width: int
    def __init__(
        self,
        centre: Floats,
        gain: float,
        basis: Array | None,
        normalize: bool,
        residual_mean: float = 0,
        correlation: float = 0,
    ) -> None: ...
    def tolerance(self, squared: float, offset: float, share: float) -> float: ...
    def encode_all(
        self, points: DenseSpace, are_queries: bool, n_threads: int
    ) -> tuple[Array, Array]: ...

class Router:
    centroids: Array
    spans: Array
    radii: Array | None
    def __init__(self, centroids: Array, spans: Array, radii: Array | None) -> None: ...
    def within(self, codes: Array, code: Array, reach: float) -> Slots: ...

def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...
def pack_basis(axes: Floats) -> Array: ...
def assign(codes: Array, centroids: Array) -> tuple[Array, Array]: ...
