"""Sparse points: exact distances, and the bounds that spare the scan most of them."""

import numpy as np

from graphprop.errors import InputError, PointError

from cpython.object cimport PyObject, PyTypeObject
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from ..kernels.simd cimport GP_COSINE, GP_EUCLIDEAN, GP_INNER_PRODUCT, GP_MANHATTAN
from .space cimport address

from .space import METRICS

cdef enum:
    BUCKET_BITS = 18

cdef double UNIT_ROUNDOFF = 2.0 ** -53
cdef double UNDERFLOW = 1e-290


def check_structure(matrix):
    """Refuse a CSR or CSC matrix on which SciPy, or the core, would read out of bounds."""
    major, minor = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    starts, indices = matrix.indptr, matrix.indices
    if not (
        starts.shape == (major + 1,) and indices.ndim == matrix.data.ndim == 1
        and starts[0] == 0 and (starts[1:] >= starts[:major]).all()
        and starts[major] <= min(len(indices), len(matrix.data))
        and indices.min(initial=0) >= 0 and indices.max(initial=0) < max(minor, 1)
    ):
        raise InputError("the sparse matrix is corrupt: its offsets or indices are out of range")


cdef class SparseQueries(Queries):
    """`vectors` is a float64 CSR matrix. `dim` stays 0, since there are no dense coordinates."""

    def __init__(self, vectors, slots):
        super().__init__(None, slots)
        check_structure(vectors)
        if vectors.shape[0] != self.size:
            raise InputError(f"got {vectors.shape[0]} vectors for {self.size} slots")
        self.vectors, self.values = vectors, vectors.data
        self.starts = vectors.indptr.astype(np.int64)
        self.columns = vectors.indices.astype(np.int64)

    def __getitem__(self, rows):
        return SparseQueries(self.vectors[rows], self.slots[rows])


cdef class SparseSpace(Space):
    """Rows of a CSR matrix with sorted, distinct columns, viewed in place."""

    def __init__(self, points, str metric, rows=None):
        check_structure(points)
        if not (
            points.format == "csr" and points.has_canonical_format
            and points.dtype in (np.float32, np.float64)
            and points.indices.dtype in (np.int32, np.int64)
            and points.data.flags.c_contiguous and points.indices.flags.c_contiguous
        ):
            raise InputError("sparse points must be a canonical CSR matrix of floats")
        if metric == "cosine":
            points = points.within_range()
        if rows is not None:
            rows = np.ascontiguousarray(rows, np.int64)
            if rows.min() < 0 or rows.max() >= points.shape[0]:
                raise InputError(f"a row is out of range for {points.shape[0]} points")
        super().__init__(points.shape[0] if rows is None else len(rows), points.shape[1], True)
        self.points, self.rows, self.metric = points, rows, metric
        self.metric_code, self.row_of = METRICS.index(metric), <const int64_t*>address(rows)
        self.starts = np.ascontiguousarray(points.indptr, np.int64)
        self.columns, self.wide_columns = address(points.indices), points.indices.itemsize == 8
        self.values, self.wide_values = address(points.data), points.data.itemsize == 8

    def __reduce__(self):
        return SparseSpace, (self.points, self.metric, self.rows)

    @property
    def terms(self):
        return min(2 * int(np.diff(self.starts).max()), self.dim)

    @property
    def values_per_row(self):
        return 3 * self.points.nnz // len(self.points)  # a value, its column and its owner

    def vectors(self, slots):
        vectors = self.points[slots if self.rows is None else self.rows[slots]]
        if (row := vectors.first_not_finite()) is not None:
            raise PointError("{point} holds NaN or infinity", slots[row])
        return vectors

    def query_probes(self, vectors):
        vectors = type(self.points)(vectors, dtype=np.float64, copy=True)
        if (row := vectors.first_not_finite()) is not None:
            raise InputError(f"row {row} of the queries holds NaN or infinity")
        return self._prepared(vectors, np.full(len(vectors), -1))

    def _prepared(self, vectors, slots):
        vectors = vectors.astype(np.float64)
        vectors.sum_duplicates()
        if self.metric_code == GP_COSINE:
            vectors = vectors.within_range()
            norms = vectors.norms()
            vectors.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(vectors.indptr))
        return SparseQueries(vectors, slots)

    cdef int check(self, Queries queries, const int64_t[::1] slots) except -1:
        if type(queries) is not SparseQueries or queries.vectors.shape[1] != self.dim:
            raise InputError(f"queries must be sparse, with {self.dim} columns")
        if len(slots) and not 0 <= np.min(slots) <= np.max(slots) < self.size:
            raise InputError(f"a slot is out of range for {self.size} points")
        return 0

    cdef int distances(self, Queries queries, Py_ssize_t query, const int64_t* slots,
                       Py_ssize_t count, double* out) except -1 nogil:
        cdef Py_ssize_t i
        if (<PyObject*>queries).ob_type != <PyTypeObject*>SparseQueries:
            with gil:
                raise InputError("sparse points are measured from sparse queries only")
        for i in range(count):
            out[i] = self.distance(<SparseQueries>queries, query, self.row(slots[i]))
            if not isfinite(out[i]):
                with gil:
                    self.vectors(np.array([slots[i]]))
                    raise PointError("the distance to {point} overflows float64", slots[i])
        return 0

    cdef double distance(self, SparseQueries queries, Py_ssize_t query, int64_t row) noexcept nogil:
        """Merge the two rows' columns, so that differences are taken before they are squared."""
        cdef int64_t i = queries.starts[query], i_stop = queries.starts[query + 1]
        cdef int64_t j = self.starts[row], j_stop = self.starts[row + 1], left, right
        cdef double total = 0, squares = 0, a, b
        while i < i_stop or j < j_stop:
            left = queries.columns[i] if i < i_stop else INT64_MAX
            right = self.column(j) if j < j_stop else INT64_MAX
            a = queries.values[i] if left <= right else 0
            b = self.value(j) if right <= left else 0
            i += left <= right
            j += right <= left
            if self.metric_code == GP_EUCLIDEAN:
                total += (a - b) * (a - b)
            elif self.metric_code == GP_MANHATTAN:
                total += fabs(a - b)
            else:
                total += a * b
                squares += b * b
        if self.metric_code == GP_EUCLIDEAN:
            return sqrt(total)
        if self.metric_code == GP_MANHATTAN:
            return total
        if self.metric_code == GP_INNER_PRODUCT:
            return -total
        if not isfinite(squares):
            return squares
        return max(1 - total / sqrt(squares), 0.0) if squares > 0 else 1


cdef class SparseSieve:
    """The queries, listed by column, so that a row pays only for the columns that it shares."""

    def __init__(self, SparseSpace space not None, SparseQueries queries not None, int n_threads):
        order = np.argsort(queries.columns, kind="stable")
        lengths, values = np.diff(queries.starts), np.asarray(queries.values)
        owners = np.repeat(np.arange(queries.size, dtype=np.int32), lengths)
        columns, starts = np.unique(np.asarray(queries.columns)[order], return_index=True)
        self.space, self.n_queries = space, queries.size
        self.owners, self.values = owners[order], values[order]
        self.columns, self.starts = columns, np.append(starts, len(order))
        # A table of buckets finds a column, at a size that does not grow with the dimension.
        self.last_column = columns.max(initial=-1)
        self.shift = max(int(self.last_column).bit_length() - BUCKET_BITS, 0)
        firsts = np.arange((self.last_column >> self.shift) + 1) << self.shift
        self.buckets = np.searchsorted(columns, firsts)
        with np.errstate(over="ignore"):
            terms = np.abs(values) if space.metric_code == GP_MANHATTAN else values * values
        self.sizes = np.bincount(owners, terms, queries.size).astype(np.float64)
        self.rounding = 8 * UNIT_ROUNDOFF * (lengths.max(initial=0) + 8)
        self.bounds = np.empty((n_threads, queries.size + 8))

    cdef const double* lower_bounds(self, int64_t slot, int thread) noexcept nogil:
        """Return a bound on the distance from each query. NaN, from overflow, bounds nothing."""
        cdef double* bounds = &self.bounds[thread, 0]
        cdef const double* sizes = &self.sizes[0]
        cdef const double* values = &self.values[0]
        cdef const int32_t* owners = &self.owners[0]
        cdef int metric = self.space.metric_code
        cdef int64_t row = self.space.row(slot), at, column, found, i
        cdef int64_t first = self.space.starts[row], stop = self.space.starts[row + 1]
        cdef double size = 0, b, gain, rounding = self.rounding + 8 * UNIT_ROUNDOFF * (stop - first)
        memset(bounds, 0, self.n_queries * sizeof(double))
        for at in range(first, stop):
            column, b = self.space.column(at), self.space.value(at)
            size += fabs(b) if metric == GP_MANHATTAN else b * b
            if column > self.last_column:
                continue
            found = self.buckets[column >> self.shift]
            while self.columns[found] < column:
                found += 1
            if self.columns[found] != column:
                continue
            if metric == GP_MANHATTAN:
                for i in range(self.starts[found], self.starts[found + 1]):
                    bounds[owners[i]] += fabs(values[i]) + fabs(b) - fabs(values[i] - b)
            else:
                for i in range(self.starts[found], self.starts[found + 1]):
                    bounds[owners[i]] += values[i] * b
        size += size - size  # infinity becomes NaN, so that the exact distance reports it
        if metric == GP_EUCLIDEAN:
            for i in range(self.n_queries):
                b = (sizes[i] + size) * (1 - rounding) - 2 * bounds[i] - UNDERFLOW
                bounds[i] = sqrt(b if b > 0 and isfinite(b) else 0)
        elif metric == GP_MANHATTAN:
            for i in range(self.n_queries):
                bounds[i] = (sizes[i] + size) * (1 - rounding) - bounds[i]
        elif metric == GP_INNER_PRODUCT:
            for i in range(self.n_queries):
                bounds[i] = -bounds[i] - rounding * (sizes[i] + size) - UNDERFLOW
        else:
            gain = 0 if size == 0 else 1 / sqrt(size)
            for i in range(self.n_queries):
                bounds[i] = 1 - bounds[i] * gain - rounding
        return bounds
