"""Sparse vectors. Importing this loads SciPy, so only someone who holds a sparse matrix does."""

from typing import Any

import numpy as np
import scipy.sparse

from .._core.points.sparse import check_structure
from .._core.typing import Array, Floats
from ..errors import InputError, InputTypeError

_CSR: Any = scipy.sparse.csr_array


class SparseVectors(_CSR):  # type: ignore[misc]
    """A CSR matrix that can stand wherever a batch of dense vectors does."""

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """An index of dense vectors is searched with dense vectors, a few at a time."""
        return np.asarray(self.toarray(), dtype)

    def first_not_finite(self) -> int | None:
        """Return the first row that holds NaN or infinity, if any does."""
        finite = np.isfinite(self.data)
        if finite.all():
            return None
        return int(np.searchsorted(self.indptr, finite.argmin(), "right")) - 1

    def within_range(self) -> Any:
        """Return the same directions, at lengths whose squares float64 can hold."""
        if self.dtype != np.float64 or np.abs(np.frexp(self.data)[1]).max(initial=0) < 400:
            return self
        largest = abs(self).max(axis=1).toarray().ravel()
        powers = np.repeat(np.frexp(largest)[1], np.diff(self.indptr))
        values = np.ldexp(self.data[: len(powers)], -powers)
        return type(self)((values, self.indices[: len(powers)], self.indptr), self.shape)

    def norms(self) -> Floats:
        rows = np.repeat(np.arange(len(self)), np.diff(self.indptr))
        with np.errstate(over="ignore"):
            squares = np.square(self.data[: len(rows)], dtype=np.float64)
        norms: Floats = np.sqrt(np.bincount(rows, squares, len(self)))
        return norms


def as_sparse_vectors(matrix: Any, name: str) -> Any:
    """Return canonical CSR rows of floats, copying only if they are not that already."""
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} must be 2-D and not empty, got shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} must be real numbers, got {matrix.dtype}")
    if matrix.format in ("csr", "csc"):
        check_structure(matrix)
    rows = matrix.tocsr()
    single = np.can_cast(rows.dtype, np.float32)
    values = np.ascontiguousarray(rows.data, np.float32 if single else np.float64)
    vectors = SparseVectors((values, np.ascontiguousarray(rows.indices), rows.indptr), rows.shape)
    if not vectors.has_canonical_format:
        vectors = vectors.copy()  # sorting works in place, on what may be the user's arrays
        vectors.sum_duplicates()
    return vectors
