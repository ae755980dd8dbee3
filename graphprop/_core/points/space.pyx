"""Points and the exact distances to them."""

import numpy as np

from graphprop.errors import InputError, PointError

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isfinite, sqrt

from ..kernels.simd cimport GP_COSINE, GP_F64, GP_INNER_PRODUCT, gp_rescaling, gp_rows, kernels

# Both in the order of the enums in kernels/table.h.
METRICS = ("euclidean", "cosine", "inner_product", "manhattan")
DTYPES = tuple(map(np.dtype, ("float32", "float64", "float16", "uint8", "int8")))


cdef const void* address(object array) except? NULL:
    """Return where an array's data starts. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef const void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef void* allocate(list owner, Py_ssize_t size) except NULL:
    """Return zeroed memory on cache lines of its own, which lives as long as `owner`."""
    buffer = np.zeros(size + 128, np.uint8)
    owner.append(buffer)
    return <void*>((<size_t>address(buffer) + 63) // 64 * 64)


cdef class Queries:
    """What distances are measured from: stored vertices, or new vectors (slot -1)."""

    def __init__(self, vectors, slots):
        self.slots = np.ascontiguousarray(slots, np.int64)
        self.size = len(self.slots)
        self.stored = <const int64_t*>address(self.slots)
        if vectors is not None:
            self.vectors = np.ascontiguousarray(vectors, np.float64)
            rows, self.dim = self.vectors.shape
            if rows != self.size:
                raise InputError(f"got {rows} vectors for {self.size} slots")
            self.coordinates = <const double*>address(self.vectors)

    def __reduce__(self):
        return type(self), (self.vectors, self.slots)

    def __len__(self):
        return self.size

    def __getitem__(self, rows):
        return Queries(None if self.vectors is None else self.vectors[rows], self.slots[rows])


cdef class Space:
    """`size` points and a distance.

    A Python subclass overrides `measure`; a Cython one overrides `distances`, and sets
    `threaded` if several threads may call it at once. `dim` is 0 without coordinates.
    """

    def __init__(self, Py_ssize_t size, Py_ssize_t dim=0, bint threaded=False):
        self.size, self.dim, self.threaded = size, dim, threaded

    @property
    def terms(self):
        """The most terms that a distance sums, which is what its rounding grows with."""
        return self.dim

    @property
    def values_per_row(self):
        """How many numbers it takes to hold a typical point."""
        return self.dim

    @property
    def dense(self):
        """This space, if the kernels read its rows in place; otherwise None."""
        return None

    @property
    def on_disk(self):
        """Whether the points may not fit in memory, so that they must not be copied."""
        return False

    @property
    def chunked(self):
        """This space as a `ChunkedSpace`, if a scan must go chunk by chunk; otherwise None."""
        return None

    @property
    def slow_to_read(self):
        """Whether an audit should scan for more queries than it may need, to save a pass."""
        return False

    def walkable(self):
        """Return the same points in a space that a walk can read at full speed."""
        return self

    def vectors(self, slots):
        """Return a copy of stored points' coordinates, or None if there are none."""
        return None

    def will_read(self, slots):
        """Announce a read, so that points on disk can be fetched together."""

    def as_queries(self, slots):
        """Return stored points as queries."""
        return self._prepared(self.vectors(slots), slots)

    def query_probes(self, vectors):
        """Return new vectors as queries."""
        slots = np.empty(len(vectors), np.int64)
        slots.fill(-1)
        return self._prepared(np.array(vectors, np.float64, order="C"), slots)

    def _prepared(self, vectors, slots):
        cdef Queries queries = Queries(vectors, slots)
        cdef Py_ssize_t i
        self.check(queries, None)
        with nogil:
            for i in range(queries.size if queries.dim else 0):
                self.prepare(<double*>queries.vector(i), i)
        return queries

    cdef int prepare(self, double* vector, Py_ssize_t row) except -1 nogil:
        """Check a query's vector, and put it in the form that `distances` expects."""
        cdef Py_ssize_t i
        if isfinite(kernels().exact[GP_INNER_PRODUCT][GP_F64](vector, vector, self.dim)):
            return 0
        for i in range(self.dim):
            if not isfinite(vector[i]):
                with gil:
                    raise InputError(f"row {row} of the queries holds NaN or infinity")
        return 0

    def measure(self, Queries queries, Py_ssize_t query, slots):
        """Return the distances from one query to a batch of stored points."""
        raise NotImplementedError(f"{type(self).__name__} must define measure()")

    cdef int distances(self, Queries queries, Py_ssize_t query, const int64_t* slots,
                       Py_ssize_t count, double* out) except -1 nogil:
        if count == 0:
            return 0
        with gil:
            batch = np.array(<const int64_t[:count]>slots)
            measured = np.asarray(<double[:count]>out)
            measured[:] = self.measure(queries, query, batch)
            if not np.isfinite(measured).all():
                slot = batch[np.isfinite(measured).argmin()]
                raise PointError("the distance to {point} is NaN or infinite", slot)
        return 0

    cdef int check(self, Queries queries, const int64_t[::1] slots) except -1:
        """Refuse what `distances`, which checks nothing, would read out of bounds."""
        cdef Py_ssize_t i
        if queries.dim != self.dim:
            raise InputError(f"queries have {queries.dim} coordinates, but points have {self.dim}")
        for i in range(0 if slots is None else slots.shape[0]):
            if not 0 <= slots[i] < self.size:
                raise InputError(f"slot {slots[i]} is out of range for {self.size} points")
        return 0


cdef class DenseSpace(Space):
    """Rows of an array, viewed in place, under a built-in metric.

    `rows` gives each slot's row, where they differ.
    """

    def __init__(self, points, str metric, rows=None):
        if points.dtype not in DTYPES or not points.flags.aligned or (
            points.shape[1] > 1 and points.strides[1] != points.itemsize
        ):
            raise InputError("points must be aligned, of a supported type, with contiguous rows")
        if rows is not None:
            rows = np.ascontiguousarray(rows, np.int64)
            if rows.min() < 0 or rows.max() >= len(points):
                raise InputError(f"a row is out of range for {len(points)} points")
        super().__init__(len(points if rows is None else rows), points.shape[1], True)
        self.points, self.rows, self.metric = points, rows, metric
        self.metric_code, self.type_code = METRICS.index(metric), DTYPES.index(points.dtype)
        self.data = <const char*>address(points)
        self.row_of = <const int64_t*>address(rows)
        self.stride, self.row_bytes = points.strides[0], self.dim * points.itemsize

    def __reduce__(self):
        return DenseSpace, (self.points, self.metric, self.rows)

    @property
    def dense(self):
        return self

    def vectors(self, slots):
        rows = slots if self.rows is None else self.rows[slots]
        # take is several times as fast on short rows, but would first copy a strided array.
        vectors = self.points.take(rows, 0) if self.points.flags.c_contiguous else self.points[rows]
        if not np.isfinite(vectors).all():
            slot = slots[np.isfinite(vectors).all(axis=1).argmin()]
            raise PointError("{point} holds NaN or infinity", slot)
        return vectors

    def magnitude(self):
        """Return the largest coordinate among a few rows."""
        sample = np.abs(self.points[::len(self.points) // 64 + 1].astype(np.float64))
        return sample[np.isfinite(sample)].max(initial=0)

    cdef int prepare(self, double* vector, Py_ssize_t row) except -1 nogil:
        cdef double norm, gain
        cdef Py_ssize_t i
        Space.prepare(self, vector, row)
        if self.metric_code == GP_COSINE:
            gain = gp_rescaling(
                -kernels().exact[GP_INNER_PRODUCT][GP_F64](vector, vector, self.dim))
            for i in range(self.dim if gain != 1 else 0):
                vector[i] *= gain
            norm = sqrt(-kernels().exact[GP_INNER_PRODUCT][GP_F64](vector, vector, self.dim))
            for i in range(self.dim if norm > 0 else 0):
                vector[i] /= norm
        return 0

    cdef int distances(self, Queries queries, Py_ssize_t query, const int64_t* slots,
                       Py_ssize_t count, double* out) except -1 nogil:
        cdef gp_rows rows = gp_rows(self.data, self.row_of, self.stride)
        cdef Py_ssize_t i = 0
        if kernels().measure[self.metric_code][self.type_code](
            queries.vector(query), &rows, slots, count, self.dim, out
        ):
            return 0
        while i + 1 < count and isfinite(out[i]):
            i += 1
        with gil:
            self.vectors([slots[i]])
            raise PointError("the distance to {point} overflows float64", slots[i])
