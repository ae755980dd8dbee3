"""Which way the exact scan takes. Every way gives the same result, so only speed is at stake."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

from .._core.points.space import Space
from .._core.scan.sieve import FEWEST_ESTIMATED_DIM
from .._core.scan.tree import MAX_TREE_DIM
from .costs import CODED_TERMS_A_NANOSECOND, scan_nanoseconds

#: "plain" measures every pair. "sieve" first rules pairs out by their codes, and "projection"
#: shortens those codes. "tree" rules out whole cells. The last two are kept only after a trial.
Route: TypeAlias = Literal["plain", "sieve", "projection", "tree"]

FEWEST_SIEVED_QUERIES = 4  # fewer do not repay the rounding of every row
FEWEST_SIEVED_TERMS = 1_500_000  # nor do fewer repay choosing a frame
FEWEST_TERMS_IN_A_FRAME = 300_000  # or, where a frame is shared, rounding the queries
# Seeking a basis takes about as long as sieving this many pairs, and projecting a point as long
# as sieving it for this many queries. The targets must far outnumber the rows that are sampled.
FEWEST_PROJECTED_PAIRS, FEWEST_PROJECTED_QUERIES, FEWEST_PROJECTED_TARGETS = 40_000_000, 256, 5120
# A tree copies the points. Beyond this size, only a result that is as large justifies that.
AFFORDABLE_TREE_BYTES = 48 * 2**20

_forced: ContextVar[Route | None] = ContextVar("forced_route", default=None)


@contextmanager
def forcing_route(route: Route) -> Iterator[None]:
    """Take this route wherever the points allow it, whatever it costs."""
    token = _forced.set(route)
    try:
        yield
    finally:
        _forced.reset(token)


def plan_scan(space: Space, n_queries: int, n_targets: int, has_frame: bool = False) -> Route:
    """Choose the route of one batch of queries, if no tree serves it."""
    if (dense := space.dense) is None:
        return "plain"
    can_project = dense.metric in ("euclidean", "cosine") and 96 <= space.dim <= 8192
    can_project &= n_targets >= FEWEST_PROJECTED_TARGETS
    if forced := _forced.get():
        return forced if forced == "plain" or (forced == "projection" and can_project) else "sieve"
    pairs = n_queries * n_targets
    fewest_terms = FEWEST_TERMS_IN_A_FRAME if has_frame else FEWEST_SIEVED_TERMS
    if n_queries < FEWEST_SIEVED_QUERIES or pairs * (space.dim + 24) < fewest_terms:
        return "plain"
    is_long = n_queries >= FEWEST_PROJECTED_QUERIES and pairs >= FEWEST_PROJECTED_PAIRS
    return "projection" if can_project and is_long else "sieve"


def may_have_tree(space: Space, most_dimensions: int = MAX_TREE_DIM) -> bool:
    dense = space.dense
    return dense is not None and space.dim <= most_dimensions and dense.metric != "inner_product"


def tries_tree(space: Space, n_queries: int, n_targets: int) -> bool:
    """The more dimensions, the likelier a tree is to be useless, so the less is staked on one."""
    forced = _forced.get()
    if not forced and n_queries * n_targets * (space.dim + 24) < FEWEST_SIEVED_TERMS:
        return False
    if not (n_queries and n_targets and may_have_tree(space)) or space.on_disk:
        return False
    if forced:
        return forced == "tree"
    if n_targets * (12 * space.dim + 24) > AFFORDABLE_TREE_BYTES and n_queries < n_targets / 16:
        return False
    building = n_targets * math.log2(n_targets + 1) * (3 + space.dim / 2) + 40_000
    return n_queries * scan_nanoseconds(space, n_targets) > building * max(space.dim / 2, 1)


def plan_tree(space: Space, n_targets: int, k: int, measured: float) -> tuple[bool, float]:
    """Tell whether to keep a tree that measures so many points a query, and what a query costs."""
    descent = 150 + 50 * k + measured * (2 + space.dim / 8)
    scan = scan_nanoseconds(space, n_targets)
    return (True, descent) if descent < scan or _forced.get() == "tree" else (False, scan)


def plan_projection(dim: int, n_queries: int, surviving: dict[int, float]) -> int:
    """Return how many axes to keep, or 0 for all, given the share of pairs that each lets by."""
    costs = {} if _forced.get() == "projection" else {0: dim / CODED_TERMS_A_NANOSECOND}
    for count, share in surviving.items():  # the nanoseconds of one pair
        projecting = dim * count / 36 / n_queries
        # A long survivor is first bounded by its codes, which takes a third of the time.
        measuring = share * (12 + dim / 13) / (3 if dim >= FEWEST_ESTIMATED_DIM else 1)
        costs[count] = projecting + (count + 8) / CODED_TERMS_A_NANOSECOND + measuring
    return min(costs, key=costs.__getitem__)
