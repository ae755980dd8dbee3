from libc.stdint cimport int8_t, int32_t, uint32_t

from .walk cimport Entry, Walker

cdef enum:
    MIXED = -1  # the tag of a vertex whose duplicates disagree


cdef struct Rule:
    Py_ssize_t k
    float beam     # how many vertices past the k-th to expand, on the cut
    float reach    # and how far past it, as a share of its squared distance
    float band     # the relative error of the codes' squared distances to allow for
    float near     # up to this remoteness, the codes' estimate of it is enough
    bint thorough  # whether to start from every cluster, and be slower to trust agreement
    bint coded     # whether to try the codes at all
    bint weighted  # whether all k need their distances


cdef class CodeWalker(Walker):
    cdef const int8_t* codes
    cdef const int8_t* code
    cdef Py_ssize_t width


cdef class CutWalker(CodeWalker):
    cdef Rule rule
    cdef const int32_t* tags        # NULL without labels
    cdef const int32_t* row_starts  # NULL if each vertex stands for one row
    cdef float offset

    cdef float tolerance(self, Entry entry, float share) noexcept nogil
    cdef Py_ssize_t kth_rank(self) noexcept nogil
    cdef Py_ssize_t first_rival(self, Py_ssize_t start) noexcept nogil
    cdef (Py_ssize_t, Py_ssize_t) contested(self) noexcept nogil
