"""Tries a k-d tree on a few queries. Like the frame, it cannot change a result."""

import numpy as np

from .._core.points.space import Queries, Space
from .._core.scan.tree import Tree
from .._core.typing import Slots
from ..planning.scan import plan_tree
from .frame import spread

TRIAL_QUERIES = 24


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
    is_kept, nanoseconds = plan_tree(space, len(targets), k, measured)
    return tree if is_kept else None, nanoseconds
