from libc.math cimport sqrtf
from libc.stdint cimport int8_t, int32_t

from ..points.space cimport DenseSpace
from ..threads cimport Task

cpdef enum:
    RESIDUAL_BYTES = 4
    ENCODE_ROWS = 24
    MAX_CHILDREN = 128
    MAX_CODE_BYTES = 4096


cdef struct Extra:
    # Squared lengths, in code units, that a code does not show.
    float offset   # what to add to a code distance to estimate the true one
    float clipped  # what lay outside the codes' range


cdef inline float code_tolerance(float squared, float offset, float share,
                                 Py_ssize_t width) noexcept nogil:
    """Return by how much two squared distances between codes may differ and still be swapped.

    A projection errs by a `share` of the whole. Rounding a code to bytes moves a distance d by
    about 0.6 d, of which this allows three times, and adds about 1/12 a byte near zero.
    """
    return share * (squared + offset) + 2 * sqrtf(squared) + width // 16


cdef class Coder:
    cdef readonly object centre, basis
    cdef readonly double gain
    cdef readonly float residual_mean, correlation
    cdef readonly Py_ssize_t dim, width, scratch_size
    cdef readonly bint normalize
    cdef const double[::1] wide_centre, origin
    cdef const float[::1] narrow_centre
    cdef const void* panels
    cdef Py_ssize_t stride

    cdef void encode(self, DenseSpace points, Py_ssize_t first, Py_ssize_t count, bint are_queries,
                     float* scratch, int8_t* codes, Extra* extras) noexcept nogil


cdef class Router:
    cdef readonly object centroids, spans, radii
    cdef const int8_t[:, ::1] centroid_view
    cdef const int32_t[:, ::1] span_view
    cdef Py_ssize_t n_codes

    cdef int32_t leaf(self, const int8_t* code) noexcept nogil
    cdef int check(self, const int8_t[:, ::1] codes) except -1


cdef class Encoding(Task):
    cdef Coder coder
    cdef Router router
    cdef DenseSpace points
    cdef bint are_queries
    cdef float[:, ::1] scratch
    cdef int8_t[:, ::1] codes
    cdef Extra[::1] extras
    cdef int32_t[::1] leaves

    cdef int fill(self, DenseSpace points, int n_threads) except -1
