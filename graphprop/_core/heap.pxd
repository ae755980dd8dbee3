# The k nearest so far: a max-heap in the caller's buffer. Ties break by slot.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t


cdef enum:
    # A heap this small is kept sorted, farthest first: shifting mispredicts less than sifting.
    MOST_SORTED = 32


cdef struct Neighbor:
    double distance
    int64_t slot


cdef inline bint farther(Neighbor a, Neighbor b) noexcept nogil:
    return a.distance > b.distance or (a.distance == b.distance and a.slot > b.slot)


cdef inline void fill_heap(Neighbor* heap, Py_ssize_t k, double radius) noexcept nogil:
    """Fill with padding, which only something strictly within the radius displaces."""
    cdef Py_ssize_t i
    for i in range(k):
        heap[i] = Neighbor(radius, -1)


cdef inline void sift_down(Neighbor* heap, Py_ssize_t k, Neighbor entry) noexcept nogil:
    cdef Py_ssize_t parent = 0, child = 1
    while child < k:
        child += child + 1 < k and farther(heap[child + 1], heap[child])
        if not farther(heap[child], entry):
            break
        heap[parent] = heap[child]
        parent = child
        child = 2 * parent + 1
    heap[parent] = entry


cdef inline bint offer(Neighbor* heap, Py_ssize_t k, Neighbor entry) noexcept nogil:
    """Replace the farthest entry if this one is nearer, and return whether it was."""
    cdef Py_ssize_t at = 0
    if not farther(heap[0], entry):
        return False
    if k > MOST_SORTED:
        sift_down(heap, k, entry)
        return True
    while at + 1 < k and farther(heap[at + 1], entry):
        heap[at] = heap[at + 1]
        at += 1
    heap[at] = entry
    return True


cdef inline void empty_heap(Neighbor* heap, Py_ssize_t k, int64_t* slots,
                            double* distances) noexcept nogil:
    """Write the entries nearest first; padding comes last, as -1 at an infinite distance."""
    cdef bint is_sorted = k <= MOST_SORTED
    while k:
        k -= 1
        slots[k] = heap[0].slot
        distances[k] = heap[0].distance if heap[0].slot >= 0 else INFINITY
        if is_sorted:
            heap += 1
        else:
            sift_down(heap, k, heap[k])
