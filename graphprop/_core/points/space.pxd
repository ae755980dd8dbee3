from libc.stdint cimport int64_t


cdef class Queries:
    cdef readonly Py_ssize_t size, dim
    cdef readonly object vectors, slots
    cdef const double* coordinates
    cdef const int64_t* stored

    cdef inline const double* vector(self, Py_ssize_t query) noexcept nogil:
        return self.coordinates + query * self.dim


cdef class Space:
    cdef readonly Py_ssize_t size, dim
    cdef readonly bint threaded

    cdef int distances(self, Queries queries, Py_ssize_t query, const int64_t* slots,
                       Py_ssize_t count, double* out) except -1 nogil
    cdef int prepare(self, double* vector, Py_ssize_t row) except -1 nogil
    cdef int check(self, Queries queries, const int64_t[::1] slots) except -1


cdef class DenseSpace(Space):
    cdef readonly object points, rows
    cdef readonly str metric
    cdef int metric_code, type_code
    cdef const char* data
    cdef const int64_t* row_of
    cdef Py_ssize_t stride, row_bytes

    cdef inline const void* row(self, int64_t slot) noexcept nogil:
        return self.data + self.stride * (self.row_of[slot] if self.row_of else slot)


cdef const void* address(object array) except? NULL
cdef void* allocate(list owner, Py_ssize_t size) except NULL
