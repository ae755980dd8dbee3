from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "kernels/table.h" nogil:
    enum:
        GP_EUCLIDEAN, GP_COSINE, GP_INNER_PRODUCT, GP_MANHATTAN
        GP_F32, GP_F64, GP_F16, GP_U8, GP_I8
        GP_TILE, GP_PANEL, GP_WIDEST_PANEL, GP_LINE, GP_MOST_LEADERS, GP_MOST_CODED_DIM

    ctypedef struct gp_rounding:
        float step, squared_norm, error

    ctypedef struct gp_rows:
        const char* data
        const int64_t* row_of
        Py_ssize_t stride

    ctypedef bint (*gp_measure_fn)(const double* query, const gp_rows* rows, const int64_t* slots,
                                   size_t count, size_t dim, double* out)
    ctypedef double (*gp_exact_fn)(const double*, const void*, size_t) noexcept nogil
    ctypedef float (*gp_fast_fn)(const float*, const void*, size_t) noexcept nogil
    ctypedef float (*gp_shift_fn)(const void*, double, const void*, size_t, float*)
    ctypedef void (*gp_project_fn)(const void* rows, size_t count, size_t stride, size_t dim,
                                   const void* basis, size_t columns, float* out, size_t out_stride)

    ctypedef struct gp_kernels:
        const char* name
        bint runs_here() nogil
        gp_exact_fn exact[4][5]
        gp_measure_fn measure[4][5]
        gp_fast_fn fast[4][5]
        gp_shift_fn shift[5]
        gp_project_fn project, project_shorts, overlap
        void to_shorts(const float* row, size_t dim, float gain, int16_t* out) nogil
        gp_rounding quantize(const float* row, size_t dim, bint is_query, uint8_t* codes) nogil
        int sieve_panel
        size_t panel_bytes(size_t dim) nogil
        void pack(const uint8_t* codes, size_t dim, int8_t* panel) nogil
        void sieve(const uint8_t* codes, size_t count, size_t dim, const float* terms,
                   const int8_t* panel, const float* limits, uint8_t* passed, float* out) nogil
        int32_t pack_one(uint8_t* codes, size_t dim) nogil
        void pair_products(const uint8_t* codes, const uint8_t* queries, const int32_t* starts,
                           size_t width, const int32_t* pairs, size_t count, int32_t* out) nogil
        void compare(const float* products, size_t count, const float* terms, const float* limits,
                     uint8_t* passed) nogil
        void leaders(const float* products, size_t count, const float* terms, const float* limits,
                     size_t wanted, int32_t* rows) nogil
        uint64_t within(const double* query, const double* columns, size_t count, size_t dim,
                        double reach, int metric) nogil
        float to_bytes(const float* row, size_t dim, int8_t* code) nogil
        void code_distances(const int8_t* query, const int8_t* codes, size_t width,
                            const int32_t* slots, size_t count, uint32_t* out) nogil

    double gp_rescaling(double squares)
    void prefetch "__builtin_prefetch"(const void*)
    int lowest_bit "__builtin_ctzll"(unsigned long long)


cdef const gp_kernels* kernels() noexcept nogil


cdef inline double unit_gain(const void* row, int type_code, const double* zeros,
                             Py_ssize_t dim) noexcept nogil:
    """Return the factor that gives a row of any size unit length; for a row of zeros, 0."""
    cdef double squares = kernels().exact[GP_EUCLIDEAN][type_code](zeros, row, dim)
    cdef double gain = gp_rescaling(squares) if type_code == GP_F64 else 1, value
    cdef Py_ssize_t i
    if gain != 1:
        squares = 0
        for i in range(dim):
            value = (<const double*>row)[i] * gain
            squares += value * value
    return gain / sqrt(squares) if squares != 0 else 0


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((size + 63) >> 6):  # a cache line has 64 bytes
        prefetch(<const char*>start + 64 * line)


cdef inline void prefetch_row(const void* start, Py_ssize_t size) noexcept nogil:
    """For memory that may begin within a line, and so end on one more."""
    prefetch_bytes(start, size + (<size_t>start & 63))


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple
