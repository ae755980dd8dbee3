from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t

from .simd cimport gp_fast_fn, gp_kernels
from .space cimport DenseSpace, Probes


cdef enum:
    MOST_BLOCK_ROWS = 2052


cdef struct Sketch:
    # A row in the frame: each length is an upper bound.
    float length
    float drift       # how far the float32 row is from the true one
    float step        # the codes' unit
    float code_norm   # the codes' squared length
    float code_drift  # how far the codes are from the true row (or from its projection)


cdef struct Block:
    # One thread's rows, and its limits for every probe.
    float* rows
    float* projected
    uint8_t* codes
    Sketch* sketches
    float* terms
    float* products
    float* limits
    float* reach


cdef class Sieve:
    cdef DenseSpace space
    cdef const gp_kernels* kernels
    cdef gp_fast_fn fast
    cdef readonly Py_ssize_t block_rows
    cdef Py_ssize_t stride, first_part, later_parts, components
    cdef Py_ssize_t code_dim, chunk, panel_bytes, n_probes
    cdef bint coded, overlaps
    cdef double scale
    cdef float rounding
    cdef const double[::1] centre, origin, probe_gains, probe_offsets
    cdef const void* row_centre
    cdef const float* basis
    cdef const float* ones
    cdef Block probe_block
    cdef Block* blocks
    cdef const int8_t* panels
    cdef list buffers

    cdef Block new_block(self, Py_ssize_t rows, Py_ssize_t probes) except *
    cdef int load_probes(self, Probes probes) except -1
    cdef int pack_panels(self) except -1
    cdef float least_sum(self, Block* block, Py_ssize_t row) noexcept nogil
    cdef bint describe(self, Sketch* sketch, float* row, float squared_length) noexcept nogil
    cdef void encode(self, Block* block, Py_ssize_t count, float limit) noexcept nogil
    cdef int load(self, Block* block, const int64_t* slots, Py_ssize_t count) except -1 nogil
    cdef void set_radius(self, Block* block, Py_ssize_t probe, double radius) noexcept nogil
    cdef void multiply(self, Block* block, Py_ssize_t first, Py_ssize_t count, Py_ssize_t panel,
                       float* products, uint16_t* passed) noexcept nogil
    cdef void leaders(self, Block* block, Py_ssize_t count, Py_ssize_t panel, Py_ssize_t wanted,
                      int32_t* rows) noexcept nogil
    cdef Py_ssize_t survivors(self, Block* block, Py_ssize_t first, Py_ssize_t count,
                              Py_ssize_t panel, bint multiplied, int* pairs) noexcept nogil
    cdef bint may_be_within(self, Block* block, Py_ssize_t row, Py_ssize_t probe) noexcept nogil
