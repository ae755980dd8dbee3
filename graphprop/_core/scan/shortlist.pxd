from libc.stdint cimport int64_t, uint8_t

from ..heap cimport Neighbor
from ..points.space cimport Queries
from .sieve cimport Interval, Sieve


cdef struct Candidate:
    Interval interval
    int64_t slot


cdef class Shortlists:
    cdef Sieve sieve
    cdef Queries queries
    cdef Py_ssize_t k, capacity
    cdef bint has_radii
    cdef list buffers
    cdef Candidate* candidates
    cdef Neighbor* uppers
    cdef Py_ssize_t* sizes
    cdef uint8_t* closed
    cdef bint has_reach(self, Py_ssize_t query) noexcept nogil
    cdef int take(self, Py_ssize_t query, Candidate candidate, Neighbor* heap) except -1 nogil
    cdef double reach(self, Py_ssize_t query, const Neighbor* heap) noexcept nogil
    cdef int settle(self, Py_ssize_t query, Neighbor* heap) except -1 nogil
