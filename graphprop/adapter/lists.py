"""The inverted lists of a partitioned index."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array, Floats, Mask, Slots

# Bounds the table of distances from queries to centroids, to 32 MB.
DISTANCES_AT_ONCE = 2**22


@dataclass(frozen=True)
class InvertedLists:
    """A search probes the lists whose centroids, found by k-means, are nearest to the query."""

    #: One row for each list.
    centroids: Array
    #: The list that holds each slot.
    list_of: Slots
    #: The setting that is the number of lists probed.
    setting: str
    #: True if centroids are ranked by inner product, and False if by Euclidean distance.
    by_inner_product: bool = False
    #: Brings queries into the space of the centroids.
    transform: Callable[[Array], Array] = np.asarray

    def drops_out(self, points: Array, own: Slots, leaving: Slots, probed: int) -> Mask:
        """Tell for each stored point whether its own list is probed only because it is in it.

        Its centroid is moved to where it would be without `leaving` copies of the point.
        """
        if probed >= len(self.centroids):
            return np.zeros(len(points), bool)
        points, centroids = self.transform(points).astype(np.float64), self._centroids[own]
        sizes, leaving = self._sizes[own, None], leaving[:, None]
        if self.by_inner_product and np.allclose(np.linalg.norm(centroids, axis=1), 1, atol=1e-3):
            # These are means scaled to unit length. A member's product shows the length before.
            means = centroids * np.abs(np.einsum("ij,ij->i", points, centroids))[:, None]
            moved = sizes * means - leaving * points
            moved /= np.linalg.norm(moved, axis=1, keepdims=True).clip(min=1e-300)
        else:
            moved = (sizes * centroids - leaving * points) / (sizes - leaving).clip(min=1)
        before, after = (
            self._offsets(one) - np.einsum("ij,ij->i", points, one) for one in (centroids, moved)
        )
        after[(sizes <= leaving)[:, 0]] = np.inf
        rivals = self._last_probed(points, own, probed)
        dropped: Mask = (before <= rivals) & (rivals < after)
        return dropped

    def _last_probed(self, points: Floats, own: Slots, probed: int) -> Floats:
        """Return the score of the last list that would be probed if a point's own were gone."""
        step, offsets = DISTANCES_AT_ONCE // len(self.centroids) + 1, self._offsets(self._centroids)
        last = np.empty(len(points))
        for start in range(0, len(points), step):
            batch = slice(start, start + step)
            scores = offsets - points[batch] @ self._centroids.T
            scores[np.arange(len(scores)), own[batch]] = np.inf
            last[batch] = np.partition(scores, probed - 1)[:, probed - 1]
        return last

    def _offsets(self, centroids: Floats) -> Floats:
        """Less a query's product with each centroid, these rank them as the metric does."""
        halves: Floats = np.einsum("ij,ij->i", centroids, centroids) / 2
        return 0 * halves if self.by_inner_product else halves

    @cached_property
    def _centroids(self) -> Floats:
        return self.centroids.astype(np.float64)

    @cached_property
    def _sizes(self) -> Slots:
        return np.bincount(self.list_of, minlength=len(self.centroids))
