"""Decides how points and queries are held: as an array, as sparse rows, or in chunks."""

import math
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._core.points.paging import LARGE_BYTES, is_mapped
from .._core.typing import Array
from .._utils.validation import (
    as_points,
    is_dask,
    is_readable_in_place,
    is_sparse,
    require_finite,
    require_same_order,
)
from ..adapter import comes_from
from ..errors import InputError
from ..formats import read_vectors
from ..formats.stores import require_written
from .cluster import DaskStore
from .origin import require_whole_mappings
from .stores import Store
from .streams import is_stream

#: A checked array, `SparseVectors` or `Store`. Each has a `shape` and a length.
Points: TypeAlias = Any


def is_large(array: Any) -> bool:
    return bool(math.prod(array.shape) * array.dtype.itemsize > LARGE_BYTES)


def is_on_disk(array: Any) -> bool:
    return is_mapped(array) or comes_from(array, "h5py") or comes_from(array, "zarr")


def hold_points(value: Any) -> Points:
    """Check points of any kind that `make_space` takes."""
    if type(value) is np.ndarray and value.nbytes <= LARGE_BYTES:
        return as_points(value)
    if isinstance(value, Store):
        return value
    if is_sparse(value):
        from .._utils.sparse import as_sparse_vectors

        return as_sparse_vectors(value, "points")
    if comes_from(value, "h5py") and hasattr(value, "is_virtual"):
        require_written(value)
    if not (is_dask(value) or (is_on_disk(value) and is_large(value))):
        return as_points(value)
    if len(value.shape) != 2 or 0 in value.shape:
        raise InputError(f"points must be 2-D and not empty, got shape {value.shape}")
    as_points(np.zeros((1, 1), value.dtype))
    if is_dask(value):
        return DaskStore(value)
    if isinstance(value, np.ndarray) and is_readable_in_place(value):
        return np.asarray(value)
    return Store(value)


def differs_from_copy(given: Any, held: Points | None) -> bool:
    """Tell whether points that could not be viewed in place have changed since they were held."""
    if given is held or isinstance(given, (str, os.PathLike)) or isinstance(held, Store):
        return False
    if is_sparse(given):  # holding them again costs no more than comparing them
        return True
    if is_stream(given) or (comes_from(given, "h5py") and not given):  # spent, or closed
        return False
    rows = np.asarray(list(given.values()) if isinstance(given, Mapping) else given)
    copy = np.asarray(held)
    return rows.__array_interface__ != copy.__array_interface__ and not np.array_equal(rows, copy)


def as_queries(value: Any, dim: int, columns: list[str] | None = None) -> Array:
    """Return checked queries, from an array, a sparse matrix or a file."""
    if type(value) is not np.ndarray and isinstance(value, (str, os.PathLike)):
        value = read_vectors(value, queries=True, option="graphprop.formats.read_vectors(key=)")
    require_same_order(columns, value)
    require_whole_mappings(value)
    queries: Array
    if is_sparse(value):
        from .._utils.sparse import as_sparse_vectors

        queries = as_sparse_vectors(value, "queries")
    else:
        queries = as_points(value, "queries")
    if queries.shape[1] != dim:
        raise InputError(f"queries have {queries.shape[1]} columns, but the points have {dim}")
    return require_finite(queries, "queries")
