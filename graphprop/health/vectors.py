"""Reads a space's vectors as they are, although a space itself refuses NaN and infinity."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Slots
from .._utils.validation import is_sparse
from ..exact.duplicates import row_blocks
from ..graph import Graph
from ..graph.spaces import make_space
from ..graph.stores import Store


def _held(space: Any) -> tuple[Any, Slots | None]:
    """Return the array, sparse matrix or store behind a space, and each slot's row of it."""
    space = getattr(space, "plain", space)
    return space.points if hasattr(space, "points") else space.store, space.rows


def for_each_slot(space: Space, function: Callable[[Any], Array]) -> Array:
    """Apply a function that gives one value for each row of a block of vectors."""
    points, rows = _held(space)
    if isinstance(points, Store):
        chunked: Any = space.chunked
        pieces, values = chunked.pieces(range(space.size)), np.zeros(space.size)
        for piece, block in zip(pieces, points.blocks(pieces), strict=True):
            values[piece.slots] = function(block)
        return values
    blocks = [points] if is_sparse(points) else row_blocks(points)
    values = np.concatenate([function(block) for block in blocks])
    return values if rows is None else values[rows]


def is_non_finite(block: Any) -> Array:
    """Tell which rows hold NaN or infinity. Either gives NaN when multiplied by 0."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.isnan((block * 0).sum(axis=1)))


def set_aside(graph: Graph, slots: Slots) -> Graph:
    """Return a view in which these slots are deleted, and can be read without an error.

    Deleted points are still read, since searches walk through them. So each of these slots
    borrows the row of a sound point, which copies nothing.
    """
    points, rows = _held(graph.space)
    rows = np.arange(graph.ids.size) if rows is None else rows.copy()
    sound = np.delete(rows, slots)
    rows[slots] = sound[np.arange(len(slots)) % len(sound)]
    return graph.measured_in(make_space(points, graph.metric, rows)).without(slots)
