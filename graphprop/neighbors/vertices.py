"""What a vertex stores: its point, narrowly, and the identical rows that it stands for."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Floats, Slots
from ..exact.duplicates import row_blocks

#: Puts points under a metric.
SpaceMaker: TypeAlias = Callable[[Array], Space]

# Stored points may move by this share of a short distance between neighbours.
HARMLESS_ROUNDING = 0.04


class Members(NamedTuple):
    """Vertex v stands for `rows[starts[v]:starts[v + 1]]`, lowest first."""

    starts: Array
    rows: Array

    @classmethod
    def of(cls, vertex_of_row: Slots, n_vertices: int) -> "Members":
        starts = np.append(0, np.bincount(vertex_of_row, minlength=n_vertices).cumsum())
        rows = np.argsort(vertex_of_row, kind="stable")
        return cls(starts.astype(np.int32), rows.astype(np.int32))

    def vertices(self) -> Slots:
        """Return each row's vertex."""
        vertices = np.zeros(len(self.rows), np.int64)
        vertices[self.rows] = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return vertices

    def firsts(self) -> Slots:
        """Return each vertex's first row, or -1 if it has none."""
        return np.where(np.diff(self.starts) > 0, self.rows.take(self.starts[:-1], mode="clip"), -1)

    def rows_of(self, vertices: Slots, most: int) -> tuple[Slots, Slots]:
        """Return up to `most` rows of each vertex, end to end, and how many each gave."""
        starts = self.starts[vertices]
        counts = (self.starts[vertices + 1] - starts).clip(max=most)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return self.rows[np.repeat(starts, counts) + within].astype(np.int64), counts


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
