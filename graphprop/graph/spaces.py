"""Turns points and a metric into a `Space`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.points.paging import fetch_rows, is_mapped
from .._core.points.space import METRICS, DenseSpace, Queries, Space
from .._core.points.sparse import SparseSpace
from .._core.typing import Array, Floats, Metric, Slots
from .._utils.validation import is_sparse, one_of
from ..adapter import IdMap
from ..errors import InputError
from .chunked_space import ChunkedSpace
from .chunks import Chunks
from .points import Points, is_large


def check_metric(metric: Metric) -> Metric:
    return metric if callable(metric) else one_of("metric", metric, (*METRICS, "precomputed"))


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "custom")


def make_space(points: Points, metric: Metric, rows: Slots | None = None) -> Space:
    """`rows` gives each slot's row of the points, where they differ."""
    if isinstance(points, Chunks):
        if metric == "precomputed":
            raise InputError("precomputed distances must be in memory, or in a C-ordered .npy file")
        return ChunkedSpace(points, partial(make_space, metric=metric), rows)
    if is_sparse(points):
        return SparseSpace(points, one_of("the metric of sparse points", metric, METRICS), rows)
    if callable(metric):
        return CallableSpace(points, metric, rows)
    if metric == "precomputed":
        return PrecomputedSpace(points, rows)
    if is_large(points) and is_mapped(points):
        return MappedSpace(points, metric, rows)
    return DenseSpace(points, metric, rows)


def row_norms(vectors: Any) -> Floats:
    """Return the length of each of a space's vectors, dense or sparse."""
    norms: Floats = (
        vectors.norms()
        if is_sparse(vectors)
        else np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    )
    return norms


class MappedSpace(DenseSpace):
    """Points in a file that may not fit in memory, read only as they are announced."""

    on_disk = True

    def will_read(self, slots: Slots) -> None:
        fetch_rows(self.points, slots if self.rows is None else self.rows[slots])

    def vectors(self, slots: Slots) -> Array:
        self.will_read(slots)
        return super().vectors(slots)

    @cached_property
    def in_file_order(self) -> ChunkedSpace:
        """The same space, for a scan that would otherwise follow the slots all over the file."""
        return ChunkedSpace(Chunks(self.points), partial(make_space, metric=self.metric), self.rows)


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
