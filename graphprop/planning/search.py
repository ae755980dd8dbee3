"""Whether the classifier and `repair` walk a graph, or search exactly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._core.points.space import Space
from .costs import distance_nanoseconds, scan_nanoseconds
from .scan import may_have_tree

# Up to this many points, building a graph costs more than it is likely to save.
SMALL_DATA, SMALL_DATA_IN_PYTHON = 4096, 128
# Nor is one built for up to this many, if scanning them takes about as long as a walk.
CHEAP_DATA, WALK_NANOSECONDS = 10_000, 8000
# Nor for any number, if a k-d tree is this fast for one neighbour. A walk's cost grows as √k.
TREE_NANOSECONDS = 5000
# In more dimensions a tree seldom helps, so only a large batch of queries tries one.
TREE_DIMENSIONS = 16
# Scores that a walk computes, roughly: for each vertex that it expands in a k-NN graph, and for
# each point that it returns from an index.
SCORES_AN_EXPANSION, SCORES_A_RESULT = 12, 30
# The usual width of the codes that repair fits.
REPAIR_CODE_BYTES = 128

#: The most rows that are still small data, and the rows that exact search is priced for.
_preference: ContextVar[tuple[int, int] | None] = ContextVar("preference", default=None)


@contextmanager
def preferring_walks(above: int = 0, as_if_rows: int = 500_000) -> Iterator[None]:
    """Plan for more than `above` rows as if there were `as_if_rows`, and no tree would serve."""
    token = _preference.set((above, as_if_rows))
    try:
        yield
    finally:
        _preference.reset(token)


def exact_nanoseconds(space: Space, n_rows: int, tried: float | None = None) -> float:
    """Return what a walk must beat: a scan, or the cost that the scanner found by trying."""
    if preference := _preference.get():
        return scan_nanoseconds(space, preference[1])
    return scan_nanoseconds(space, n_rows) if tried is None else tried


def walk_nanoseconds(space: Space, code_width: int, n_coded: int, n_exact: int) -> float:
    """Price the scores of walks. A coded one is a cache miss and 12 bytes a ns."""
    return n_coded * (12 + code_width / 12) + n_exact * distance_nanoseconds(space)


def plans_tree(space: Space) -> bool:
    """Tell whether a classifier tries a k-d tree before it has seen any query."""
    return may_have_tree(space, TREE_DIMENSIONS)


def builds_graph(space: Space, n_rows: int, k: int, try_tree: Callable[[], float]) -> bool:
    """Tell whether a classifier's graph may repay its building. `try_tree` prices a query."""
    if preference := _preference.get():
        return n_rows > preference[0]
    if n_rows <= (SMALL_DATA if space.threaded else SMALL_DATA_IN_PYTHON):
        return False
    if n_rows <= CHEAP_DATA and scan_nanoseconds(space, n_rows) <= WALK_NANOSECONDS:
        return False
    return not plans_tree(space) or try_tree() > TREE_NANOSECONDS * k**0.5


def refines_by_walking(space: Space, k: int, beam: int, exact: float, *, coded: bool) -> bool:
    """A pass over a k-NN graph may need repeating, so it must cost under half of exact search."""
    scores = SCORES_AN_EXPANSION * beam
    # After a walk on codes, about 2 k candidates are measured.
    n_coded, n_exact = (scores, 2 * k) if coded and space.dense else (0, scores)
    return walk_nanoseconds(space, REPAIR_CODE_BYTES, n_coded, n_exact) < exact / 2


def relinks_by_walking(space: Space, k: int, n_queries: int, n_targets: int) -> bool:
    """A walk in a faulty index may be trapped, so it must cost under a quarter of a scan."""
    walk = SCORES_A_RESULT * k * distance_nanoseconds(space) * space.size / n_targets
    return n_queries > 1 and walk < exact_nanoseconds(space, n_targets) / 4
