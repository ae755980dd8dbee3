from .._typing import Array, Floats
from .space import DenseSpace, Probes

class Sieve:
    block_rows: int
    def __init__(
        self,
        space: DenseSpace,
        probes: Probes,
        centre: Floats,
        scale: float,
        basis: Array | None,
        wanted_rows: int,
        n_threads: int,
    ) -> None: ...
