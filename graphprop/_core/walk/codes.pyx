"""Compact codes to walk on, and the tree that picks a query's starting vertices."""

import numpy as np

from graphprop.errors import InputError

from libc.math cimport NAN, sqrtf
from libc.stdint cimport int16_t, int64_t, uint32_t, uint64_t

from ..kernels.simd cimport (
    GP_F32, GP_F64, GP_INNER_PRODUCT, GP_PANEL, kernels, prefetch_bytes, round_up, unit_gain,
)
from ..points.space cimport address
from ..threads cimport run_all

# Points and axes are multiplied as 16-bit integers, at this length: twice as fast as in float32.
cdef float SHORT_UNIT = 32000

cdef int32_t COUNTING[MAX_CHILDREN]
COUNTING[:] = range(MAX_CHILDREN)


def pack_basis(axes):
    """Lay out orthonormal columns for a `Coder`, leaving room for the length that they miss."""
    dim, count = axes.shape
    shorts = np.zeros((round_up(dim, 32), round_up(count + RESIDUAL_BYTES, 32)), np.int16)
    shorts[:dim, :count] = np.rint(axes * SHORT_UNIT)
    return shorts.reshape(len(shorts) // 2, 2, -1, GP_PANEL).transpose(2, 0, 3, 1).copy()


cdef class Coder:
    """Rounds `(point - centre) * gain` to signed bytes; with a packed `basis`, its projection.

    The last bytes of a projected code hold the length that the basis leaves out. If near points'
    leftovers have the given `correlation` c, their squared distance is on average
    (r_point - c r_query)^2 + (1 - c^2) r_query^2, whose first term the code distance includes.
    """

    def __init__(self, centre, double gain, basis, bint normalize, float residual_mean=0,
                 float correlation=0):
        self.centre, self.gain, self.normalize = centre, gain, normalize
        self.residual_mean, self.correlation = residual_mean, correlation
        self.dim, = centre.shape
        self.basis, self.stride = basis, round_up(self.dim, 32)
        self.width = self.stride if basis is None else GP_PANEL * len(basis)
        if not 0 < self.width <= MAX_CODE_BYTES or self.width % 32 or not (basis is None or (
            basis.shape[1:] == (self.stride // 2, GP_PANEL, 2) and basis.dtype == np.int16
            and basis.flags.c_contiguous
        )):
            raise InputError("the model is corrupt: its codes do not fit its points")
        self.wide_centre, self.origin = centre * gain, np.zeros(self.dim)
        self.narrow_centre = (centre * gain).astype(np.float32)
        self.panels = address(basis)
        self.scratch_size = ENCODE_ROWS * (2 * self.stride + self.width)

    def tolerance(self, float squared, float offset, float share):
        return code_tolerance(squared, offset, share, self.width)

    cdef void encode(self, DenseSpace points, Py_ssize_t first, Py_ssize_t count, bint are_queries,
                     float* scratch, int8_t* codes, Extra* extras) noexcept nogil:
        """Encode up to ENCODE_ROWS points. `scratch` starts as zeros; NaN is clipped as NaN."""
        cdef const void* centre = &self.narrow_centre[0]
        cdef int16_t* shorts = <int16_t*>(scratch + ENCODE_ROWS * self.stride)
        cdef float* projected = scratch + 2 * ENCODE_ROWS * self.stride
        cdef float units[ENCODE_ROWS]
        cdef float* vector
        cdef double gain = self.gain
        cdef float residual, unit
        cdef Py_ssize_t i, j
        if points.type_code == GP_F64:
            centre = &self.wide_centre[0]
        for i in range(count):
            if first + i + 1 < points.size:
                prefetch_bytes(points.row(first + i + 1), min(points.row_bytes, 1024))
            if self.normalize:
                gain = self.gain * unit_gain(points.row(first + i), points.type_code,
                                             &self.origin[0], self.dim)
            extras[i].offset = kernels().shift[points.type_code](
                points.row(first + i), gain, centre, self.dim, scratch + i * self.stride)
            if self.panels and extras[i].offset < 1e30:
                units[i] = (sqrtf(extras[i].offset) + <float>1e-9) / SHORT_UNIT
                kernels().to_shorts(scratch + i * self.stride, self.stride, 1 / units[i],
                                    shorts + i * self.stride)
        if self.panels:
            kernels().project_shorts(shorts, count, self.stride // 2, self.stride // 2,
                                     self.panels, self.width, projected, self.width)
        for i in range(count):
            if not extras[i].offset < 1e30:
                extras[i].clipped = NAN
                continue
            vector, residual = scratch + i * self.stride, 0
            if self.panels:
                vector, unit = projected + i * self.width, units[i] / SHORT_UNIT
                for j in range(self.width):
                    vector[j] *= unit
                residual = kernels().fast[GP_INNER_PRODUCT][GP_F32](vector, vector, self.width)
                residual = sqrtf(max(extras[i].offset + residual, 0))
                for j in range(self.width - RESIDUAL_BYTES, self.width):
                    vector[j] = ((self.correlation if are_queries else 1) * residual
                                 - self.residual_mean) / sqrtf(RESIDUAL_BYTES)
            extras[i].offset = (1 - self.correlation * self.correlation) * residual * residual
            extras[i].clipped = kernels().to_bytes(vector, self.width, codes + i * self.width)

    def encode_all(self, DenseSpace points not None, bint are_queries, int n_threads):
        """Return the points' codes, and each one's (offset, clipped)."""
        cdef Encoding task = Encoding(self, None, are_queries, points.size, n_threads)
        task.fill(points, n_threads)
        return np.asarray(task.codes), np.asarray(task.extras).view(np.float32).reshape(-1, 2)


def aligned_zeros(shape, dtype):
    """Return an array that starts on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 128, np.uint8)
    start = -buffer.ctypes.data % 128
    return buffer[start:start + size].view(dtype).reshape(shape)


cdef class Encoding(Task):
    """Room for the codes of `count` points and, with a router, for the leaf that each is in."""

    def __init__(self, Coder coder, Router router, bint are_queries, count, n_threads):
        self.coder, self.router, self.are_queries = coder, router, are_queries
        self.scratch = np.zeros((max(n_threads, 1), coder.scratch_size), np.float32)
        self.codes = aligned_zeros((count, coder.width), np.int8)
        self.extras, self.leaves = np.empty(count, "f4,f4"), np.empty(count, np.int32)

    cdef int fill(self, DenseSpace points, int n_threads) except -1:
        if points.dim != self.coder.dim:
            raise InputError(f"points have {points.dim} columns, but the codes {self.coder.dim}")
        self.points = points
        run_all(self, round_up(points.size, ENCODE_ROWS) // ENCODE_ROWS, n_threads)
        self.points = None
        return 0

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t first = item * ENCODE_ROWS, i
        cdef Py_ssize_t count = min(<Py_ssize_t>ENCODE_ROWS, self.points.size - first)
        self.coder.encode(self.points, first, count, self.are_queries, &self.scratch[thread, 0],
                          &self.codes[first, 0], &self.extras[first])
        for i in range(first, first if self.router is None else first + count):
            self.leaves[i] = self.router.leaf(&self.codes[i, 0])
        return 0


cdef inline uint64_t nearest_code(const int8_t* code, const int8_t* table, Py_ssize_t count,
                                  Py_ssize_t width) noexcept nogil:
    """Return its squared distance in the upper half, and its number in the lower."""
    cdef uint32_t scores[MAX_CHILDREN]
    cdef uint64_t best = <uint64_t>-1
    cdef Py_ssize_t i
    kernels().code_distances(code, table, width, COUNTING, count, scores)
    for i in range(count):
        best = min(best, <uint64_t>scores[i] << 32 | i)
    return best


def assign(const int8_t[:, ::1] codes, const int8_t[:, ::1] centroids):
    """Return the number of each code's nearest centroid, and its squared distance from that."""
    cdef int64_t[::1] nearest = np.empty(codes.shape[0], np.int64)
    cdef Py_ssize_t i, width = codes.shape[1]
    if centroids.shape[1] != width or width % 32 or not 0 < centroids.shape[0] <= MAX_CHILDREN:
        raise ValueError("the centroids do not fit the codes")
    with nogil:
        for i in range(codes.shape[0]):
            nearest[i] = nearest_code(&codes[i, 0], &centroids[0, 0], centroids.shape[0], width)
    return np.asarray(nearest).astype(np.int32), np.asarray(nearest) >> 32


cdef class Router:
    """A k-means tree over codes. Node 0 is the root.

    A node's span is (first, count, is_leaf): of its child nodes, or of a leaf's vertices. Its
    radius is the distance from its centroid to the farthest code below it. `radii` may be None.
    """

    def __init__(self, centroids, spans, radii):
        self.centroid_view, self.span_view = self.centroids, self.spans = centroids, spans
        self.radii = radii
        if spans.shape != (len(centroids), 3) or not len(spans):
            raise InputError("the model is corrupt: its routing tree has the wrong shape")
        first, count, is_leaf = spans.T.astype(np.int64)
        leads_down = (first > np.arange(len(spans))) & (first + count <= len(spans))
        if not ((first >= 0) & (count > 0) & (count <= MAX_CHILDREN)
                & (leads_down | (is_leaf != 0))).all():
            raise InputError("the model is corrupt: its routing tree is not a tree")
        self.n_codes = (first + count)[is_leaf != 0].max()

    cdef int32_t leaf(self, const int8_t* code) noexcept nogil:
        cdef int32_t node = 0, first, width = self.centroid_view.shape[1]
        while not self.span_view[node, 2]:
            first = self.span_view[node, 0]
            node = first + <int32_t>nearest_code(code, &self.centroid_view[first, 0],
                                                 self.span_view[node, 1], width)
        return node

    def within(self, const int8_t[:, ::1] codes, const int8_t[::1] code, double reach):
        """Return the number of every one of the `codes` that is within `reach` of `code`."""
        cdef const float[::1] radii = np.asarray(self.radii)
        cdef int64_t[::1] found = np.empty(codes.shape[0], np.int64)
        cdef int32_t[::1] pending = np.empty(len(self.spans), np.int32)
        cdef uint32_t scores[MAX_CHILDREN]
        cdef Py_ssize_t n_found = 0, n_pending = 1, width = codes.shape[1]
        cdef int32_t node, first, count, i
        cdef bint is_leaf
        self.check(codes)
        if radii.shape[0] != pending.shape[0] or code.shape[0] != width:
            raise InputError("the model is corrupt: its radii do not fit its routing tree")
        pending[0] = 0
        with nogil:
            while n_pending:
                n_pending -= 1
                node = pending[n_pending]
                first, count = self.span_view[node, 0], self.span_view[node, 1]
                is_leaf = self.span_view[node, 2]
                kernels().code_distances(
                    &code[0], &codes[first, 0] if is_leaf else &self.centroid_view[first, 0],
                    width, COUNTING, count, scores)
                for i in range(count):
                    if is_leaf:
                        if sqrtf(scores[i]) <= reach and n_found < found.shape[0]:
                            found[n_found] = first + i
                            n_found += 1
                    elif (sqrtf(scores[i]) <= reach + radii[first + i]
                          and n_pending < pending.shape[0]):
                        pending[n_pending] = first + i
                        n_pending += 1
        return np.array(found[:n_found])

    cdef int check(self, const int8_t[:, ::1] codes) except -1:
        if codes.shape[1] != self.centroid_view.shape[1] or codes.shape[0] < self.n_codes:
            raise InputError("the model is corrupt: its codes do not fit its routing tree")
        return 0
