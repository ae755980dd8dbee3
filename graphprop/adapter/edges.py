"""Puts new edges into a copy of a table or a sparse matrix, with weights like its own."""

from typing import Any

import numpy as np

from .._core.oracle import Oracle
from .._core.typing import Array, Floats, Slots
from .layers import layer_of

# Stored lengths may have been worked out in single precision, from products.
LENGTH_TOLERANCE = 1e-3
# Enough to show what the weights mean.
ROWS_COMPARED = 2048


def table_with_edges(oracle: Oracle, starts: Slots, ends: Slots) -> Slots:
    """Return each stored row, then the ends that it lacked, padded with -1."""
    offsets, entries = layer_of(oracle).to_csr()
    owners = np.repeat(np.arange(oracle.size), np.diff(offsets))
    new = _places(owners, entries, starts, ends, oracle.size) < 0
    owners, entries = np.append(owners, starts[new]), np.append(entries, ends[new])
    counts = np.bincount(owners, minlength=oracle.size)
    table = np.full((oracle.size, counts.max()), -1)
    table[np.arange(counts.max()) < counts[:, None]] = entries[np.argsort(owners, kind="stable")]
    return table


def matrix_with_edges(matrix: Any, starts: Slots, ends: Slots, lengths: Floats) -> Any:
    """Return a sparse matrix of the same class and weights, with these edges as well.

    If the weights are lengths, or their squares, so are the new ones. Otherwise a new edge gets
    the weight of the stored edge that is most like it in length.
    """
    from scipy.sparse import csr_array

    old, size = matrix.tocsr(), matrix.shape[0]
    owners = np.repeat(np.arange(size), np.diff(old.indptr))
    places = _places(owners, old.indices, starts, ends, size)
    new = places < 0
    weights = _weights(lengths[new], lengths[~new], old.data[places[~new]], old.data)
    owners = np.append(owners, starts[new])
    order = np.argsort(owners, kind="stable")
    rows = (
        np.append(old.data, weights.astype(old.dtype))[order],
        np.append(old.indices, ends[new])[order],
        np.append(0, np.bincount(owners, minlength=size).cumsum()),
    )
    return type(matrix)(csr_array(rows, matrix.shape))  # adding matrices would drop stored zeros


def row_weights(matrix: Any, slots: Slots, distances: Floats) -> Array:
    """Return weights for new rows of a CSR matrix that mean what its own do.

    Weights that fall with length are similarities, and are kept. Others are taken for distances,
    or their squares, and are measured afresh.
    """
    if (matrix.data == 1).all():
        return np.ones(slots.size)

    def known(count: int) -> tuple[Slots, Floats, Array]:
        rows, ends = matrix[:count], slots[:count].ravel()
        owners = np.repeat(np.arange(count), np.diff(rows.indptr))
        starts = np.repeat(np.arange(count), slots.shape[1])
        places = _places(owners, rows.indices, starts, ends, len(slots))
        kept = np.flatnonzero(places >= 0)
        return kept, distances.ravel()[kept], rows.data[places[kept]]

    kept, lengths, weights = known(min(len(slots), ROWS_COMPARED))
    if len(kept) and (lengths - lengths.mean()) @ (weights - weights.mean()) < 0:
        kept, lengths, weights = known(len(slots))
        new = _weights(distances.ravel(), lengths, weights, matrix.data)
        new[kept] = weights
        return new
    if matrix.dtype.kind != "f":
        return np.ones(slots.size)
    return distances.ravel() ** (_power(lengths, weights) or 1)


def _power(lengths: Floats, weights: Array) -> int | None:
    """Return the power of the lengths that most weights are, if they are one."""
    fits = (np.isclose(weights, lengths**power, LENGTH_TOLERANCE).sum() for power in (1, 2))
    return next((power for power, fit in enumerate(fits, 1) if fit > len(weights) / 2), None)


def _places(owners: Slots, entries: Array, starts: Slots, ends: Slots, size: int) -> Slots:
    """Return where each edge is among the stored ones, or -1."""
    stored, wanted = np.append(owners * size + entries, size**2), starts * size + ends
    order = np.argsort(stored, kind="stable")
    places = order[np.searchsorted(stored[order], wanted)]
    return np.where(stored[places] == wanted, places, -1)


def _weights(lengths: Floats, known_lengths: Floats, known_weights: Array, stored: Array) -> Array:
    if len(stored) and (stored == 1).all():
        return np.ones(len(lengths))
    if not len(known_lengths):
        return lengths if stored.dtype.kind == "f" else np.ones(len(lengths))
    if power := _power(known_lengths, known_weights):
        return lengths**power
    order = np.argsort(known_lengths, kind="stable")
    borders = (known_lengths[order[1:]] + known_lengths[order[:-1]]) / 2
    weights: Array = known_weights[order[np.searchsorted(borders, lengths)]]
    return weights
