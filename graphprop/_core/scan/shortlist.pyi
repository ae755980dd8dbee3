from ..points.space import Queries
from .sieve import Sieve

class Shortlists: ...

def make_shortlists(
    sieves: tuple[Sieve, ...], queries: Queries, k: int, has_radii: bool
) -> tuple[Shortlists, ...] | None: ...
