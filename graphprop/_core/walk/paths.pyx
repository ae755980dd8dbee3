"""Where links lead, read in place. SciPy would need them merged, transposed and as floats."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from .layer cimport Layer, Row, used
from ..kernels.simd cimport prefetch


cdef inline int32_t root_of(int32_t* parents, int32_t vertex) noexcept nogil:
    while parents[vertex] != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = parents[vertex]
    return vertex


cdef Py_ssize_t common_size(layers) except -1:
    size, = {(<Layer?>layer).size for layer in layers}
    return size


def components(layers):
    """Return the lowest slot of each slot's component, whatever the direction; and the links."""
    cdef Py_ssize_t size = common_size(layers), n_links = 0, i, j
    cdef int32_t[::1] parents = np.arange(size, dtype=np.int32)
    cdef int32_t own, other
    cdef Layer layer
    cdef Row row
    for layer in layers:
        with nogil:
            for i in range(layer.n_rows):
                own = layer.member_list[i] if layer.member_list else i
                row, own = layer.stored_row(i), root_of(&parents[0], own)
                for j in range(row.count):
                    if row.links[j] < 0:
                        break
                    n_links += 1
                    if parents[row.links[j]] != own:
                        other = root_of(&parents[0], row.links[j])
                        parents[max(own, other)] = min(own, other)
                        own = min(own, other)
    with nogil:
        for i in range(size):
            parents[i] = parents[parents[i]]
    return np.asarray(parents), n_links


def spanning_tree(layers, Py_ssize_t start):
    """Return the slot from which a breadth-first search first reaches each; -1 if it does not."""
    cdef Py_ssize_t size = common_size(layers), head = 0, tail = 1, j
    if not 0 <= start < size:
        raise ValueError(f"slot {start} is out of range")
    cdef int32_t[::1] parents = np.full(size, -1, np.int32), queue = np.empty(size, np.int32)
    cdef uint8_t[::1] seen = np.zeros(size, np.uint8)  # unlike the parents, this fits the cache
    cdef Py_ssize_t[::1] heads = np.zeros(len(layers), np.intp)
    cdef Py_ssize_t level = 0
    cdef Layer layer
    cdef Row row
    queue[0], parents[start], seen[start] = start, start, True
    # Each layer follows the one queue at its own pace, until none has anything left.
    while tail < size and np.min(heads) < tail:
        level = np.argmin(heads)
        layer, head = layers[level], heads[level]
        with nogil:
            while head < tail < size:
                if head + 8 < tail and not layer.member_list:
                    prefetch(layer.stored_row(queue[head + 8]).links)
                row = layer.row(queue[head])
                for j in range(row.count):
                    if row.links[j] < 0:
                        break
                    if not seen[row.links[j]]:
                        seen[row.links[j]], parents[row.links[j]] = True, queue[head]
                        queue[tail] = row.links[j]
                        tail += 1
                head += 1
        heads[level] = head
    return np.asarray(parents)


def degrees(Layer layer not None):
    """Return each slot's links out and in. A repeat counts once, and a loop not at all."""
    cdef int32_t[::1] outwards = np.zeros(layer.size, np.int32)
    cdef int32_t[:, ::1] inwards = np.zeros((layer.size, 2), np.int32)  # and 1 + the last source
    cdef Py_ssize_t vertex, j
    cdef int32_t other
    cdef Row row
    with nogil:
        for vertex in range(layer.size):
            row = layer.row(vertex)
            for j in range(used(row)):
                other = row.links[j]
                if other != vertex and inwards[other, 1] != vertex + 1:
                    inwards[other, 1] = vertex + 1
                    inwards[other, 0] += 1
                    outwards[vertex] += 1
    return np.asarray(outwards), np.asarray(inwards)[:, 0].copy()


def reversed_links(Layer layer not None):
    """Return the layer with every link turned round."""
    offsets, entries = layer.to_csr()
    cdef const int64_t[::1] starts = offsets
    cdef const int32_t[::1] targets = entries
    turned = np.append(0, np.bincount(entries, minlength=layer.size).cumsum())
    cdef int64_t[::1] places = turned.copy()
    cdef int32_t[::1] sources = np.empty(len(entries), np.int32)
    cdef Py_ssize_t vertex, at
    with nogil:
        for vertex in range(layer.size):
            for at in range(starts[vertex], starts[vertex + 1]):
                sources[places[targets[at]]] = vertex
                places[targets[at]] += 1
    return Layer.from_csr(turned, np.asarray(sources))


def changes(Layer old not None, Layer new not None):
    """Return how many links only `new` has, and how many only `old`, less repeats and loops."""
    cdef Py_ssize_t size = common_size((old, new)), added = 0, removed = 0, vertex, j
    cdef int64_t[::1] marks = np.full(size, -1, np.int64)  # 2 v: in v's old row; 2 v + 1: counted
    cdef Row row
    with nogil:
        for vertex in range(size):
            marks[vertex] = 2 * vertex + 1
            row = old.row(vertex)
            for j in range(used(row)):
                if marks[row.links[j]] < 2 * vertex:
                    marks[row.links[j]] = 2 * vertex
                    removed += 1
            row = new.row(vertex)
            for j in range(used(row)):
                added += marks[row.links[j]] < 2 * vertex
                removed -= marks[row.links[j]] == 2 * vertex
                marks[row.links[j]] = 2 * vertex + 1
    return added, removed
