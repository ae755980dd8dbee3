"""Decides whether a k-d tree would beat the scan. Like the frame, it cannot change a result."""

import math

import numpy as np

from .._core.points.space import Queries, Space
from .._core.scan.tree import MAX_TREE_DIM, Tree
from .._core.typing import Slots
from ..planning.costs import scan_nanoseconds
from .frame import spread

TRIAL_QUERIES = 24
# A tree copies the points. Beyond this size, only a result that is as large justifies that.
AFFORDABLE_BYTES = 48 * 2**20


def may_have_tree(space: Space, most_dimensions: int = MAX_TREE_DIM) -> bool:
    return (
        space.dense is not None
        and space.dim <= most_dimensions
        and space.dense.metric != "inner_product"
    )


def tree_may_pay(space: Space, n_queries: int, n_targets: int) -> bool:
    """The more dimensions, the likelier a tree is to be useless, so the less is staked on one."""
    if not may_have_tree(space):
        return False
    if n_targets * (12 * space.dim + 24) > AFFORDABLE_BYTES and n_queries < n_targets / 16:
        return False
    building = n_targets * math.log2(n_targets + 1) * (3 + space.dim / 2) + 40_000
    return n_queries * scan_nanoseconds(space, n_targets) > building * max(space.dim / 2, 1)


def tried_tree(
    space: Space, targets: Slots | None, queries: Queries | None, k: int
) -> tuple[Tree | None, float]:
    """Return a tree if it beats the scan on some of the queries, and what a query then costs.

    Without queries, stored points stand in.
    """
    assert space.dense
    targets = np.arange(space.size) if targets is None else targets
    tree = Tree(space.dense, targets)
    if queries is None:
        queries = space.as_queries(targets[spread(TRIAL_QUERIES, len(targets))])
    queries = queries[spread(TRIAL_QUERIES, len(queries))]
    measured = tree.nearest(queries, k, None, 1)[2] / len(queries)
    descent = 150 + 50 * k + measured * (2 + space.dim / 8)
    scan = scan_nanoseconds(space, len(targets))
    return (tree, descent) if descent < scan else (None, scan)
