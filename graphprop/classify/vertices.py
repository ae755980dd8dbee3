"""What a vertex stores: its point, narrowly, and the identical training rows that it stands for."""

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Floats, Slots
from ..exact.duplicates import row_blocks
from .model import State
from .training import Training

# Stored points may move by this share of a short distance between neighbours.
HARMLESS_ROUNDING = 0.04


def metric_of(space: Space) -> str | None:
    """Return the name of a built-in metric, and None for any other."""
    return space.dense.metric if space.dense else None


def narrowed(points: Array, neighbor_gaps: Floats | None) -> Array:
    """Return the points in the narrowest type that keeps them, or moves them harmlessly.

    `neighbor_gaps` are Euclidean distances between neighbours; None forbids any rounding.
    """
    limit = 0.0
    if neighbor_gaps is not None and len(neighbor_gaps):
        limit = HARMLESS_ROUNDING * float(np.quantile(neighbor_gaps, 0.2))
    for dtype in map(np.dtype, ("u1", "i1", "f2", "f4")):
        if dtype.itemsize >= points.itemsize:
            break
        narrow, allowed = np.empty(points.shape, dtype), limit if dtype.kind == "f" else 0.0
        with np.errstate(all="ignore"):
            for block, rounded in zip(row_blocks(points), row_blocks(narrow), strict=True):
                rounded[...] = block
                moved = (block - rounded).astype(np.float64)
                if not np.einsum("ij,ij->i", moved, moved).max() <= allowed**2:
                    break
            else:
                return narrow
    return points


def members(vertex_of: Slots, training: Training) -> State:
    """Return each vertex's training rows, lowest first, and the label that they share."""
    n_vertices, live = int(vertex_of.max()) + 1, training.rows >= 0
    vertices, rows = vertex_of[live], training.rows[live]
    labels, tags = training.ballot.labels[rows], np.full(n_vertices, -1, np.int32)
    tags[vertices] = labels
    tags[vertices[tags[vertices] != labels]] = -1
    sizes = np.bincount(vertices, minlength=n_vertices)
    return {
        "row_starts": np.append(0, np.cumsum(sizes)).astype(np.int32),
        "rows": rows[np.lexsort((rows, vertices))].astype(np.int32),
        "tags": tags,
    }


def rows_of(state: State, vertices: Slots, most: int) -> tuple[Slots, Slots]:
    """Return up to `most` training rows of each vertex, end to end, and how many each gave."""
    starts = state["row_starts"][vertices]
    counts = (state["row_starts"][vertices + 1] - starts).clip(max=most)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return state["rows"][np.repeat(starts, counts) + within].astype(np.int64), counts
