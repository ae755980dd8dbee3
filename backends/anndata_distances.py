"""Finds the points and metric that give the distances stored with an AnnData's neighbours.

What scanpy records is not enough: it calls any transformer's metric Euclidean, and its default
representation depends on how many variables there were at the time.
"""

from typing import Any

import numpy as np

from graphprop.adapter import Array

MEASURES = ("euclidean", "sqeuclidean", "cosine", "manhattan")
EDGES_COMPARED = 256  # enough for a steady median
MOST_VALUES_COMPARED = 2**20  # fewer edges are compared where rows hold thousands of genes
TOLERANCE = 1e-3  # far above float32 rounding, and below what another metric changes
ROUNDING = 1e-6  # an error this small is no reason to prefer another count of components


class EdgeSample:
    """Some edges of a matrix of distances, with their ends in one representation."""

    def __init__(self, distances: Any, points: Any) -> None:
        edges = np.flatnonzero(distances.data > 0)
        count = max(min(EDGES_COMPARED, MOST_VALUES_COMPARED // max(points.shape[1], 1)), 1)
        edges = edges[:: len(edges) // count + 1]
        rows = np.searchsorted(distances.indptr, edges, "right") - 1
        starts, ends = (_rows(points, at) for at in (rows, distances.indices[edges]))
        sound = np.isfinite(starts + ends).all(axis=1)  # NaN is for the audit to report
        self.starts, self.ends = starts[sound], ends[sound]
        self.stored = distances.data[edges[sound], None]

    def fitting_count(self, measure: str, expected: int, *, only: bool) -> int | None:
        """Return how many leading columns give the stored distances, or None if no count does.

        That is `expected` if it fits, and `only` allows no other.
        """
        errors = self._errors(measure)
        if not len(errors):
            return min(expected, self.starts.shape[1])
        # The median, since wrong neighbours may come with wrong distances, and are to be counted.
        errors = np.nan_to_num(np.median(errors, axis=0), nan=np.inf)
        best = expected if only else len(errors) - int(errors[::-1].argmin())
        if expected <= len(errors) and errors[expected - 1] <= ROUNDING:
            best = expected
        return best if errors[best - 1] <= TOLERANCE else None

    def _errors(self, measure: str) -> Array:
        """Return the relative errors by count, less the edges whose length is mere rounding.

        Libraries take distances from dot products, so that copies are seldom exactly 0 apart.
        """
        lengths = self._by_count(measure)
        if measure == "cosine":
            noise = slack = ROUNDING
        else:
            squared = ROUNDING * np.sum(self.starts**2, axis=1)
            noise, slack = squared if measure == "sqeuclidean" else np.sqrt(squared), 0
        telling = ~((lengths[:, -1] <= slack) & (self.stored[:, 0] <= noise))
        errors: Array = (np.abs(lengths - self.stored) - slack).clip(min=0) / self.stored
        return errors.compress(telling, axis=0)

    def _by_count(self, measure: str) -> Array:
        """Return each edge's length on the first 1, 2, ... columns."""
        starts, ends = self.starts, self.ends
        if measure == "manhattan":
            return np.cumsum(np.abs(starts - ends), axis=1)
        if measure == "cosine":
            norms = np.sqrt(np.cumsum(starts**2, axis=1) * np.cumsum(ends**2, axis=1))
            return np.asarray(1 - np.cumsum(starts * ends, axis=1) / np.where(norms > 0, norms, 1))
        squares = np.cumsum((starts - ends) ** 2, axis=1)
        return squares if measure == "sqeuclidean" else np.sqrt(squares)


def _rows(points: Any, wanted: Array) -> Array:
    distinct, order = np.unique(wanted, return_inverse=True)  # HDF5 reads only increasing rows
    rows = (points.tocsr() if hasattr(points, "tocsr") else points)[distinct]
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)[order]
