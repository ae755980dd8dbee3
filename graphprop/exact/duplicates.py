"""Finds identical points."""

import hashlib
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Slots
from .._utils.validation import is_sparse

ROWS_AT_ONCE = 8192


def duplicate_groups(space: Space) -> Slots:
    """Return a number for each slot that only identical points share."""
    if dense := space.dense:
        groups = merge_duplicates(dense.points)[1]
        return groups if dense.rows is None else groups[dense.rows]
    # Points that are not at hand cannot be compared again, so a long digest stands for each.
    digests = [
        hashlib.blake2b(row, digest_size=16).digest()
        for slots in row_blocks(np.arange(space.size))
        for row in _row_bytes(space.vectors(slots))
    ]
    return np.unique(np.array(digests, "S16"), return_inverse=True)[1]


def _row_bytes(vectors: Any) -> list[bytes]:
    if not is_sparse(vectors):
        return [row.tobytes() for row in _bits(vectors)]
    vectors.eliminate_zeros()
    spans = (slice(*span) for span in pairwise(vectors.indptr.tolist()))
    columns = vectors.indices.astype(np.int64)
    return [columns[span].tobytes() + vectors.data[span].tobytes() for span in spans]


def merge_duplicates(points: Array) -> tuple[Slots, Slots]:
    """Return the first row of each distinct point, in order, and each row's distinct point."""
    factors = np.random.default_rng(0).integers(2**63, size=(points.shape[1],)).view(np.uint64)
    hashes = np.concatenate([_hashes(block, factors) for block in row_blocks(points)])
    ordered, twins = np.sort(hashes), np.arange(len(points))
    suspects = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    _, firsts, groups = np.unique(hashes[suspects], return_index=True, return_inverse=True)
    twins[suspects] = suspects[firsts[groups]]
    for rows in row_blocks(suspects[twins[suspects] != suspects]):
        collided = rows[(_bits(points[rows]) != _bits(points[twins[rows]])).any(axis=1)]
        twins[collided] = collided
    is_first = twins == np.arange(len(points))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[twins]


def row_blocks(array: Array) -> list[Array]:
    return [array[start : start + ROWS_AT_ONCE] for start in range(0, len(array), ROWS_AT_ONCE)]


def _bits(block: Array) -> Array:
    bits: Array = (block + block.dtype.type(0)).view(f"u{block.itemsize}")  # -0 becomes 0
    return bits


def _hashes(block: Array, factors: Array) -> Array:
    bits = _bits(block)
    hashes: Array = np.einsum("ij,j->i", bits ^ (bits >> 4 * block.itemsize), factors)
    return hashes
