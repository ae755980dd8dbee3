from libc.stdint cimport int32_t, int64_t


cdef struct Row:
    const int32_t* links
    Py_ssize_t count


cdef inline Py_ssize_t used(Row row) noexcept nogil:
    """Return how many links come before any negative entry."""
    cdef Py_ssize_t count = 0
    while count < row.count and row.links[count] >= 0:
        count += 1
    return count


cdef class Layer:
    cdef readonly Py_ssize_t size, width
    cdef readonly object links, starts, counts, members
    cdef const int32_t* data
    cdef const int64_t* start_of
    cdef const int32_t* count_of
    cdef const int32_t* member_list
    cdef Py_ssize_t stride, n_rows

    cdef inline Row stored_row(self, Py_ssize_t row) noexcept nogil:
        return Row(self.data + (self.start_of[row] if self.start_of else row * self.stride),
                   self.count_of[row] if self.count_of else self.width)

    cdef inline Row row(self, int32_t vertex) noexcept nogil:
        """Return a vertex's links. A negative entry ends them early."""
        cdef Py_ssize_t low = 0, high = self.n_rows, middle
        if not self.member_list:
            return self.stored_row(vertex)
        while low < high:
            middle = (low + high) >> 1
            if self.member_list[middle] < vertex:
                low = middle + 1
            else:
                high = middle
        if low < self.n_rows and self.member_list[low] == vertex:
            return self.stored_row(low)
        return Row(self.data, 0)
