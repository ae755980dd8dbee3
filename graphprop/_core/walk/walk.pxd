from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .layer cimport Layer
from ..kernels.simd cimport gp_fast_fn
from ..points.space cimport Queries, Space

cdef enum:
    SCORE_BATCH = 64
    UNLIMITED = 0x7FFFFFFF


# A beam entry packs, from the top: a score that sorts as an integer, the slot, an expanded bit.
ctypedef uint64_t Entry

cdef union FloatBits:
    float value
    uint32_t bits


cdef inline uint32_t score_of(Entry entry) noexcept nogil:
    return <uint32_t>(entry >> 32)


cdef inline int32_t slot_of(Entry entry) noexcept nogil:
    return <int32_t>(<uint32_t>entry >> 1)


cdef inline uint32_t to_score(float distance) noexcept nogil:
    cdef FloatBits number
    number.value = distance + <float>0  # no negative zero
    return number.bits ^ (<uint32_t>(<int32_t>number.bits >> 31) | 0x80000000U)


cdef inline float to_distance(uint32_t score) noexcept nogil:
    cdef FloatBits number
    number.bits = score ^ (<uint32_t>(<int32_t>~score >> 31) | 0x80000000U)
    return number.value


cdef class Walker:
    cdef Space space
    cdef Queries queries
    cdef Py_ssize_t query
    cdef gp_fast_fn fast
    cdef double gain
    cdef float* vector
    cdef Entry* beam
    cdef uint8_t* visited
    cdef const uint8_t* live
    cdef uint8_t stamp
    cdef uint32_t limit
    cdef Py_ssize_t size, cursor, keep, reach, n_live
    cdef list trail  # if not None, it receives each vertex that leads the beam when expanded
    cdef int64_t coded_scores, exact_scores
    cdef list buffers

    cdef void aim(self, Py_ssize_t query) noexcept nogil
    cdef void begin(self, Py_ssize_t keep, const uint8_t* live, int64_t masked) noexcept nogil
    cdef int score(self, const int32_t* slots, Py_ssize_t count, uint32_t* out) except -1 nogil
    cdef int visit(self, const int32_t* slots, Py_ssize_t count) except -1 nogil
    cdef bint settled(self) noexcept nogil
    cdef int expand(self, Layer layer, int32_t vertex) except -1 nogil
    cdef int walk(self, Layer layer) except -1 nogil
    cdef int top_up(self, Layer layer, Py_ssize_t wanted) except -1 nogil


cdef class WalkerPool:
    cdef tuple walkers
    cdef list idle

    cdef int release(self) except -1
