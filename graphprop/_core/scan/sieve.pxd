from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from ..kernels.simd cimport gp_fast_fn, gp_kernels, gp_rounding
from ..points.space cimport DenseSpace


cdef enum:
    MOST_BLOCK_ROWS = 2052  # 2,048 in whole tiles, which bounds the buffers on the stack
    MOST_AHEAD = 32  # the rows that are fetched before their turn


cdef struct Sketch:
    # A vector in the frame: each length is an upper bound.
    float length
    float error       # how far the float32 vector is from the true one
    bint is_zero      # under cosine: then no distance in the frame is the true one


cdef struct Interval:
    # Bounds on a distance in the frame.
    float lower, upper


cdef class Frame:
    cdef DenseSpace space
    cdef const gp_kernels* kernels
    cdef gp_fast_fn fast
    cdef Py_ssize_t stride, first_part, later_parts, components, code_dim, whole_dim
    cdef Py_ssize_t lanes, lane_bits  # the queries in a panel, and the logarithm of that
    cdef bint coded, overlaps, estimates
    cdef double scale, blur
    cdef float rounding
    cdef object centre, basis
    cdef const double[::1] origin
    cdef const float[::1] ones
    cdef const void* centre_data
    cdef const void* basis_data


cdef class Prepared:
    cdef Frame frame
    cdef Py_ssize_t size
    cdef float* vectors
    cdef float* projected
    cdef uint8_t* codes
    cdef Sketch* sketches
    cdef gp_rounding* roundings  # each error is from the true vector, or from its projection
    cdef uint8_t* whole_codes  # with a basis, the codes of all coordinates too
    cdef gp_rounding* whole_roundings
    cdef list buffers


cdef class PreparedPoints(Prepared):
    cdef Py_ssize_t capacity
    cdef float* terms
    cdef int load(self, const int64_t* slots, Py_ssize_t count, Py_ssize_t listed) except -1 nogil


cdef class QueryBatch(Prepared):
    cdef const double[::1] gains, offsets
    cdef int8_t* panels
    cdef int32_t* starts
    cdef Py_ssize_t panel_bytes


cdef class Sieve:
    cdef Frame frame
    cdef QueryBatch batch
    cdef Py_ssize_t first_query, stop_query  # only these have survivors
    cdef float* products
    cdef float* limits
    cdef uint8_t* passed  # a bit for each pair
    cdef Interval* intervals
    cdef float[::1] reach
    cdef list buffers
    cdef int32_t[::1] pairs, dots
    cdef int32_t[::1] occupied  # where `passed` has 64 bits that are not all zero
    cdef double to_reach(self, Py_ssize_t query, double radius) noexcept nogil
    cdef void narrow(self, Py_ssize_t query, double reach) noexcept nogil
    cdef void leaders(self, PreparedPoints points, Py_ssize_t panel, Py_ssize_t wanted,
                      int32_t* rows) noexcept nogil
    cdef Py_ssize_t survivors(self, PreparedPoints points, Py_ssize_t first, Py_ssize_t count,
                              Py_ssize_t panel, bint multiplied) noexcept nogil
    cdef Py_ssize_t estimate(self, PreparedPoints points, Py_ssize_t first, Py_ssize_t panel,
                             Py_ssize_t found) noexcept nogil
    cdef bint may_be_within(self, PreparedPoints points, Py_ssize_t row,
                            Py_ssize_t query) noexcept nogil
