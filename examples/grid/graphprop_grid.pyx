"""A graphprop oracle that computes a grid's edges instead of storing them."""

from libc.stdint cimport int64_t

from graphprop._core.oracle cimport Oracle


cdef class GridOracle(Oracle):
    """Vertex `row * width + column` lists the four beside it. Those off the edge are padding."""

    cdef readonly Py_ssize_t height, width

    def __init__(self, Py_ssize_t height, Py_ssize_t width):
        if height < 1 or width < 1:
            raise ValueError(f"a grid needs a row and a column, got {height} x {width}")
        super().__init__(height * width)
        self.height, self.width = height, width

    def __reduce__(self):
        return GridOracle, (self.height, self.width)

    cdef Py_ssize_t degree(self, int64_t vertex) except -1 nogil:
        return 4

    cdef int copy_row(self, int64_t vertex, int64_t* out) except -1 nogil:
        cdef int64_t row = vertex // self.width, column = vertex % self.width
        out[0] = vertex - self.width if row > 0 else -1
        out[1] = vertex + self.width if row < self.height - 1 else -1
        out[2] = vertex - 1 if column > 0 else -1
        out[3] = vertex + 1 if column < self.width - 1 else -1
        return 0
