"""Turns points and a metric into a `Space`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.points.paging import fetch_rows, is_mapped
from .._core.points.space import METRICS, DenseSpace, Queries, Space
from .._core.points.sparse import SparseSpace
from .._core.typing import Array, Metric, Slots
from .._utils.validation import is_sparse, one_of
from ..adapter import IdMap
from ..errors import InputError
from .chunked_space import ChunkedSpace
from .metrics import distance_of, row_norms
from .points import Points, is_large
from .stores import Store


def make_space(points: Points, metric: Metric, rows: Slots | None = None) -> Space:
    """`rows` gives each slot's row of the points, where they differ."""
    kernel = distance_of(metric).kernel
    if isinstance(points, Store):
        if kernel == "precomputed":
            raise InputError("precomputed distances must be in memory, or in a C-ordered .npy file")
        return ChunkedSpace(points, partial(make_space, metric=kernel), rows)
    if is_sparse(points):
        return SparseSpace(points, one_of("the metric of sparse points", kernel, METRICS), rows)
    if callable(kernel):
        return CallableSpace(points, kernel, rows)
    if kernel == "precomputed":
        return PrecomputedSpace(points, rows)
    if is_large(points) and is_mapped(points):
        return MappedSpace(points, kernel, rows)
    return DenseSpace(points, kernel, rows)


class MappedSpace(DenseSpace):
    """Points in a file that may not fit in memory, read only as they are announced."""

    on_disk = True

    def will_read(self, slots: Slots) -> None:
        fetch_rows(self.points, slots if self.rows is None else self.rows[slots])

    def vectors(self, slots: Slots) -> Array:
        self.will_read(slots)
        return super().vectors(slots)

    @cached_property
    def chunked(self) -> ChunkedSpace | None:
        """A scan in the order of the slots would go all over the file."""
        make_local = partial(make_space, metric=self.metric)
        return (
            None if self.rows is None else ChunkedSpace(Store(self.points), make_local, self.rows)
        )


class UnitQuerySpace(DenseSpace):
    """Scales each new query to length 1, and leaves the points as they are."""

    def query_probes(self, vectors: Array) -> Queries:
        norms = row_norms(vectors)[:, None]
        return super().query_probes(vectors / np.where(norms > 0, norms, 1))


class CallableSpace(Space):
    """A function of two vectors, which it receives as float64."""

    def __init__(
        self, points: Array, function: Callable[[Any, Any], float], rows: Slots | None
    ) -> None:
        self.plain, self.function = DenseSpace(points, "euclidean", rows), function
        super().__init__(self.plain.size, self.plain.dim)

    def vectors(self, slots: Slots) -> Array:
        return self.plain.vectors(slots)

    def measure(self, queries: Queries, query: int, slots: Slots) -> list[float]:
        assert queries.vectors is not None
        origin = queries.vectors[query].copy()
        return [self.function(origin, row) for row in self.vectors(slots).astype(np.float64)]


class PrecomputedSpace(Space):
    """A square matrix of distances, from the row's point to the column's."""

    def __init__(self, matrix: Array, rows: Slots | None) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"precomputed distances must be square, got shape {matrix.shape}")
        self.matrix, self.rows = matrix, np.arange(len(matrix)) if rows is None else rows
        super().__init__(len(self.rows))

    def measure(self, queries: Queries, query: int, slots: Slots) -> Array:
        origin = queries.slots[query]
        # Some tools fill the diagonal with infinity; nothing depends on it.
        return np.where(slots == origin, 0, self.matrix[self.rows[origin], self.rows[slots]])


class IdDistanceSpace(Space):
    """A function of two of the user's ids."""

    def __init__(self, ids: IdMap, function: Callable[[Any, Any], float]) -> None:
        self.ids, self.function = ids, function
        super().__init__(ids.size)

    def measure(self, queries: Queries, query: int, slots: Slots) -> list[float]:
        origin = self.ids.one(queries.slots[query])
        others = self.ids.of(slots).tolist()
        return [0 if other == origin else self.function(origin, other) for other in others]
