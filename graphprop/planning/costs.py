"""Rough costs on one core. They are counted, not timed, so that a seed gives one result.

The benchmark `ScanCost` compares them with the clock.
"""

from .._core.points.space import Space

CODED_TERMS_A_NANOSECOND = 130


def distance_nanoseconds(space: Space) -> float:
    """One exact distance to a point picked at random."""
    if space.dense:
        return 30 + 0.15 * space.dim
    return 3.0 * space.dim if space.threaded else 3000.0


def scan_nanoseconds(space: Space, n_rows: int) -> float:
    """One query's share of a scan for many."""
    if not space.dense:
        return n_rows * distance_nanoseconds(space)
    pair = 0.3 + space.dim / (45 if space.dense.metric == "manhattan" else CODED_TERMS_A_NANOSECOND)
    return 1500 + n_rows * pair
