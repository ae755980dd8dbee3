"""Exact k-NN graphs, and the same with a chosen share of their edges wrong."""

from typing import Any

import numpy as np

from .._core.scan.ranking import outsiders
from .._core.typing import Array, Mask, Metric, Seed, Slots
from .._utils.validation import as_count, as_number, as_points, one_of
from ..audit.source import QuerySource
from ..errors import InputError
from ..exact import exact_neighbors
from .instance import Instance, share_of

PATTERNS = ("even", "concentrated", "hidden")


def knn_graph(
    points: Any, k: int, *, metric: Metric = "euclidean", n_jobs: int | None = None
) -> Instance:
    """Return the exact k-NN graph, each row nearest first. Ties break by id.

    Parameters
    ----------
    points : array of shape (n, dim)
    k : int
        Neighbours a point, itself not counted.
    metric : str or callable
        As in `as_graph`.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Instance
    """
    points = as_points(points)
    rows, _ = exact_neighbors(points, None, k, metric=metric, n_jobs=n_jobs)
    return Instance(rows, points, metric)


def damaged_graph(
    points: Any,
    k: int,
    epsilon: float,
    *,
    pattern: str = "even",
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Instance:
    """Return a Euclidean k-NN graph that lacks ceil(epsilon * k * n) of its edges.

    Parameters
    ----------
    points : array of shape (n, dim)
    k : int
        Neighbours a point, itself not counted.
    epsilon : float
        The share of the edges to lose, from 0 to 1.
    pattern : {"even", "concentrated", "hidden"}
        "even" spreads the loss over as many rows as it can, and "concentrated" over as few. A
        row's farthest entries give way to the next nearest points, or to padding where the next
        2k hold too few that are not tied with the k-th. "hidden" splits the points at random
        into two exact k-NN graphs, so that following edges never finds a fault. It loses at
        least the edges asked for, and cannot lose much more than half.
    rng : int or numpy.random.Generator, optional
        Seeds the choice of rows.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Instance
    """
    points, k = as_points(points), as_count("k", k)
    epsilon = as_number("epsilon", epsilon, 0, 1, ends="[]")
    one_of("pattern", pattern, PATTERNS)
    n, lost = len(points), share_of(epsilon, k * len(points))
    turns = np.random.default_rng(rng).permutation(n)
    if not lost:
        return knn_graph(points, k, n_jobs=n_jobs)
    if n < k + 2:
        raise InputError(f"a wrong {k}-NN graph needs at least {k + 2} points, got {n}")

    ranked, distances = exact_neighbors(points, None, min(3 * k, n - 1), n_jobs=n_jobs)
    rows = ranked[:, :k].copy()
    # What lies within a tester's tolerance is a tie, and swapping it would do no damage.
    to_beat = distances * (1 - QuerySource(Instance(rows, points), k, None, n_jobs).judge.tolerance)
    if pattern == "hidden":
        needed = distances[:, :k] < to_beat[:, k : k + 1]
        apart = turns < _smallest_split(rows, needed, turns, lost)
        for part in (np.flatnonzero(apart), np.flatnonzero(~apart)):
            rows[part] = part[exact_neighbors(points[part], None, k, n_jobs=n_jobs)[0]]
        return Instance(rows, points)

    losses = lost // n + (turns < lost % n) if pattern == "even" else (lost - k * turns).clip(0, k)
    untied = np.where(distances[:, k - 1 : k] < to_beat, ranked, -1)
    farther, _ = outsiders(rows, untied, distances)
    columns = np.arange(k)
    rows[columns >= k - losses[:, None]] = farther[:, :k][columns < losses[:, None]]
    return Instance(rows, points)


def _smallest_split(rows: Slots, needed: Mask, turns: Array, lost: int) -> int:
    """Return how many vertices, taken in turn, must leave the rest to cut `lost` needed edges."""
    n, k = rows.shape
    ends = turns[np.nonzero(needed)[0]], turns[rows[needed]]
    # An edge is cut from when its first end leaves until its second does.
    opened, closed = (
        np.bincount(pick(*ends) + 1, minlength=n + 1) for pick in (np.minimum, np.maximum)
    )
    cut = np.cumsum(opened - closed)[k + 1 : n - k]  # each side needs k + 1 points
    if not (cut >= lost).any():
        reach = cut.max(initial=0) / rows.size
        raise InputError(f"hidden damage reaches only epsilon={reach:.3g} on these points")
    return int(k + 1 + np.argmax(cut >= lost))
