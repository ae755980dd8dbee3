from libc.stdint cimport int32_t, int64_t

from .space cimport Queries, Space


cdef class SparseQueries(Queries):
    cdef const int64_t[::1] starts, columns
    cdef const double[::1] values


cdef class SparseSpace(Space):
    cdef readonly object points, rows
    cdef readonly str metric
    cdef int metric_code
    cdef const int64_t[::1] starts
    cdef const int64_t* row_of
    cdef const void* columns
    cdef const void* values
    cdef bint wide_columns, wide_values

    cdef inline int64_t row(self, int64_t slot) noexcept nogil:
        return self.row_of[slot] if self.row_of else slot

    cdef inline int64_t column(self, int64_t at) noexcept nogil:
        if self.wide_columns:
            return (<const int64_t*>self.columns)[at]
        return (<const int32_t*>self.columns)[at]

    cdef inline double value(self, int64_t at) noexcept nogil:
        if self.wide_values:
            return (<const double*>self.values)[at]
        return (<const float*>self.values)[at]

    cdef double distance(self, SparseQueries queries, Py_ssize_t query, int64_t row) noexcept nogil


cdef class SparseSieve:
    cdef SparseSpace space
    cdef Py_ssize_t n_queries
    cdef int shift
    cdef int64_t last_column
    cdef double rounding
    cdef const int64_t[::1] buckets, columns, starts
    cdef const int32_t[::1] owners
    cdef const double[::1] values, sizes
    cdef double[:, ::1] bounds

    cdef const double* lower_bounds(self, int64_t slot, int thread) noexcept nogil
