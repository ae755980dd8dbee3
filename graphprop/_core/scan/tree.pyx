"""A k-d tree, which spares the scan whole regions where the points have few dimensions.

It only chooses what to measure: distances and ties are the scan's own, to the last bit.
"""

import numpy as np

from graphprop.errors import InputError, PointError

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from ..kernels.simd cimport (
    GP_COSINE, GP_INNER_PRODUCT, GP_MANHATTAN, GP_PANEL, kernels, lowest_bit, round_up,
)
from ..points.space cimport DenseSpace, Queries, address
from ..threads cimport Task, run_all

cdef enum:
    MOST_DIMENSIONS = 64
    MOST_LEAF_ROWS = 64
    SAMPLE_ROWS = 16
    MOST_LEVELS = 256
    QUERIES_AN_ITEM = 64
    LEAF = -1
    LEAF_OF_COPIES = -2

MAX_TREE_DIM = MOST_DIMENSIONS
# Bounds are rounded on the way down, and squares may underflow.
cdef double RELATIVE_SLACK = 1e-9, ABSOLUTE_SLACK = 1e-300
cdef double COSINE_SLACK = 1e-11  # 1 - cos is rounded as 1 is, however small it may be


cdef struct Node:
    # The left child follows its parent. Along `axis`, it ends at `left_end`.
    Py_ssize_t axis, start, right_or_stop
    double left_end, right_start


cdef class Tree:
    """Holds a copy of the rows at `slots`, leaf by leaf. `order` lists the slots in that order."""

    cdef readonly object order
    cdef DenseSpace leaves
    cdef Py_ssize_t dim, leaf_rows, n_nodes
    cdef int metric
    cdef object node_buffer, row_buffer
    cdef Node* nodes
    cdef int64_t* slots
    cdef int64_t* strays
    cdef double* rows

    def __init__(self, DenseSpace space not None, slots):
        if space.metric_code == GP_INNER_PRODUCT or space.dim > MOST_DIMENSIONS or not len(slots):
            raise InputError("a tree needs some points, few dimensions and a true distance")
        self.order, self.dim, self.metric = np.array(slots, np.int64), space.dim, space.metric_code
        self.leaf_rows = 32 if self.dim <= 3 else MOST_LEAF_ROWS
        self.row_buffer = np.zeros(len(slots) * self.dim + GP_PANEL)
        rows = self.row_buffer[:len(slots) * self.dim].reshape(len(slots), self.dim)
        if self.metric == GP_COSINE:
            rows[:] = space.as_queries(self.order).vectors
        else:
            rows[:] = space.vectors(self.order)
        strays = np.empty(len(slots) + 2, np.int64)
        self.node_buffer = np.empty(2 * len(slots) * sizeof(Node), np.uint8)  # mostly untouched
        self.nodes, self.rows = <Node*>address(self.node_buffer), <double*>address(rows)
        self.slots, self.strays = <int64_t*>address(self.order), <int64_t*>address(strays)
        cdef Py_ssize_t count = len(slots)
        with nogil:
            self.grow(0, count, 0)
        self.node_buffer = self.node_buffer[:self.n_nodes * sizeof(Node)].copy()
        self.nodes = <Node*>address(self.node_buffer)
        self.leaves = DenseSpace(space.vectors(self.order), space.metric)

    cdef int grow(self, Py_ssize_t start, Py_ssize_t stop, int level) except -1 nogil:
        cdef Node* node = &self.nodes[self.n_nodes]
        cdef double pivot = 0
        cdef Py_ssize_t middle
        self.n_nodes += 1
        node.axis, node.start, node.right_or_stop = LEAF, start, stop
        if stop - start <= self.leaf_rows:
            self.store_by_column(start, stop - start)
            return 0
        if level < MOST_LEVELS:
            node.axis = self.widest_axis(start, stop, (stop - start) // SAMPLE_ROWS, &pivot)
            if node.axis == LEAF:
                node.axis = self.widest_axis(start, stop, 1, &pivot)
        if node.axis != LEAF:
            middle = self.split(start, stop, node, pivot)
            self.grow(start, middle, level + 1)
            node.right_or_stop = self.n_nodes
            self.grow(middle, stop, level + 1)
        # Under cosine, rows of one direction can still round apart.
        elif level < MOST_LEVELS and self.metric != GP_COSINE:
            node.axis = LEAF_OF_COPIES
            with gil:
                self.order[start:stop].sort()
        return 0

    cdef void store_by_column(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef double rows[MOST_LEAF_ROWS * MOST_DIMENSIONS]
        cdef double* columns = self.rows + start * self.dim
        cdef Py_ssize_t axis, i
        memcpy(rows, columns, count * self.dim * sizeof(double))
        for axis in range(self.dim):
            for i in range(count):
                columns[axis * count + i] = rows[i * self.dim + axis]

    cdef Py_ssize_t widest_axis(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step,
                                double* pivot) noexcept nogil:
        """Judge by a row from each `step`. The pivot leaves some of those on either side."""
        cdef Py_ssize_t count = (stop - start) // step, best = LEAF, axis, i
        cdef double lows[MOST_DIMENSIONS]
        cdef double highs[MOST_DIMENSIONS]
        cdef double sums[MOST_DIMENSIONS]
        cdef double widest = 0
        cdef const double* row
        cdef uint64_t jitter = start
        for axis in range(self.dim):
            lows[axis], highs[axis], sums[axis] = INFINITY, -INFINITY, 0
        for i in range(count):
            jitter = jitter * 6364136223846793005ULL + 1442695040888963407ULL
            row = self.rows + (start + i * step + ((jitter >> 48) * step >> 16)) * self.dim
            for axis in range(self.dim):
                lows[axis], highs[axis] = min(lows[axis], row[axis]), max(highs[axis], row[axis])
                sums[axis] += row[axis]
        for axis in range(self.dim):
            if highs[axis] - lows[axis] > widest:
                widest, best = highs[axis] - lows[axis], axis
        if best != LEAF:
            pivot[0] = sums[best] / count
            if not lows[best] < pivot[0] <= highs[best]:
                pivot[0] = highs[best]
        return best

    cdef Py_ssize_t split(self, Py_ssize_t start, Py_ssize_t stop, Node* node,
                          double pivot) noexcept nogil:
        """Move the rows below the pivot to the front. It counts, as branches would mispredict."""
        cdef Py_ssize_t dim = self.dim, middle = start, n_strays = 0, i, axis
        cdef const double* column = self.rows + node.axis
        cdef int64_t* strays = self.strays
        cdef double left_end = -INFINITY, right_start = INFINITY
        cdef double* first
        cdef double* second
        cdef int64_t a, b
        for i in range(start, stop):
            middle += column[i * dim] < pivot
        for i in range(start, stop):
            strays[n_strays] = i
            n_strays += (column[i * dim] < pivot) != (i < middle)
        for i in range(n_strays // 2):
            a, b = strays[i], strays[n_strays // 2 + i]
            self.slots[a], self.slots[b] = self.slots[b], self.slots[a]
            first, second = self.rows + a * dim, self.rows + b * dim
            for axis in range(dim):
                first[axis], second[axis] = second[axis], first[axis]
        for i in range(start, middle):
            left_end = max(left_end, column[i * dim])
        for i in range(middle, stop):
            right_start = min(right_start, column[i * dim])
        node.left_end, node.right_start = left_end, right_start
        return middle

    def nearest(self, Queries queries not None, Py_ssize_t k, radii, int n_threads):
        """Return what `Scan.nearest` would, and how many points it looked at."""
        cdef Descent task = Descent.__new__(Descent)
        cdef Py_ssize_t n_items = round_up(queries.size, QUERIES_AN_ITEM) // QUERIES_AN_ITEM
        radii = None if radii is None else np.ascontiguousarray(radii, np.float64)
        if k < 1 or not (radii is None or radii.shape == (queries.size,)):
            raise InputError("need k of at least 1, and one radius for each query")
        self.leaves.check(queries, None)
        n_threads = max(min(n_threads, n_items // 4), 1)
        slots, distances = np.empty((queries.size, k), np.int64), np.empty((queries.size, k))
        heaps = np.empty((n_threads, 2 * k + 16))  # the gap keeps threads off one cache line
        task.tree, task.queries, task.k = self, queries, k
        task.radii = <const double*>address(radii)
        task.slots, task.distances = <int64_t*>address(slots), <double*>address(distances)
        task.heaps = <Neighbor*>address(heaps)
        try:
            run_all(task, n_items, n_threads)
        except PointError as error:
            raise PointError(error.template, self.order[error.point]) from None
        return slots, distances, task.measured


cdef struct Search:
    Py_ssize_t query, measured
    const double* vector
    Neighbor* heap
    # How far the query lies outside the present cell along each axis, and the sum that rules a
    # cell out. Both are squared, except under Manhattan distance.
    double gaps[MOST_DIMENSIONS]
    double reach, slack


cdef class Descent(Task):
    cdef Tree tree
    cdef Queries queries
    cdef Py_ssize_t k, measured
    cdef const double* radii
    cdef Neighbor* heaps
    cdef int64_t* slots
    cdef double* distances

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t first = item * QUERIES_AN_ITEM, k = self.k, query
        cdef Search search
        search.heap, search.measured = self.heaps + thread * (k + 8), 0
        memset(search.gaps, 0, self.tree.dim * sizeof(double))
        for query in range(first, min(first + QUERIES_AN_ITEM, self.queries.size)):
            search.query, search.vector = query, self.queries.vector(query)
            search.slack = COSINE_SLACK if self.tree.metric == GP_COSINE else ABSOLUTE_SLACK
            fill_heap(search.heap, k, self.radii[query] if self.radii else INFINITY)
            self.set_reach(&search)
            self.descend(&search, 0, 0)
            empty_heap(search.heap, k, self.slots + query * k, self.distances + query * k)
        if thread == 0:  # it is read only of a single thread
            self.measured += search.measured
        return 0

    cdef inline void set_reach(self, Search* search) noexcept nogil:
        cdef double reach = search.heap[0].distance
        if self.tree.metric != GP_MANHATTAN:
            # Between unit vectors, 1 - cos is half the squared Euclidean distance.
            reach *= 2 if self.tree.metric == GP_COSINE else reach
        search.reach = reach * (1 + RELATIVE_SLACK) + search.slack

    cdef int descend(self, Search* search, Py_ssize_t at, double bound) except -1 nogil:
        cdef const Node* node = &self.tree.nodes[at]
        if node.axis < 0:
            return self.measure_leaf(search, node)
        cdef double past_left = search.vector[node.axis] - node.left_end
        cdef double before_right = node.right_start - search.vector[node.axis]
        cdef bint left_first = past_left < before_right
        cdef double gap = max(past_left, before_right), earlier = search.gaps[node.axis]
        self.descend(search, at + 1 if left_first else node.right_or_stop, bound)
        if self.tree.metric != GP_MANHATTAN:
            gap *= gap
        bound += gap - earlier
        if not bound > search.reach:
            search.gaps[node.axis] = gap
            self.descend(search, node.right_or_stop if left_first else at + 1, bound)
            search.gaps[node.axis] = earlier
        return 0

    cdef int measure_leaf(self, Search* search, const Node* node) except -1 nogil:
        cdef Py_ssize_t start = node.start, stop = node.right_or_stop, count = stop - start
        if count <= self.tree.leaf_rows:
            search.measured += count
            return self.measure(search, start, kernels().within(
                search.vector, self.tree.rows + start * self.tree.dim, count, self.tree.dim,
                search.reach, self.tree.metric))
        if node.axis == LEAF_OF_COPIES:  # ties go to the lowest slots, and one may be the query
            stop = min(stop, start + self.k + 1)
        search.measured += stop - start
        while start < stop:
            self.measure(search, start, ~0ULL >> (64 - min(<Py_ssize_t>64, stop - start)))
            start += 64
        return 0

    cdef inline int measure(self, Search* search, Py_ssize_t start, uint64_t bits) except -1 nogil:
        """Offer the heap those of the 64 rows from `start` whose bits are set."""
        cdef int64_t places[64]
        cdef double measured[64]
        cdef Py_ssize_t count = 0, i
        cdef int64_t slot
        if not bits:
            return 0
        while bits:
            places[count] = start + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        self.tree.leaves.distances(self.queries, search.query, places, count, measured)
        for i in range(count):
            slot = self.tree.slots[places[i]]
            if measured[i] <= search.heap[0].distance and slot != self.queries.stored[search.query]:
                offer(search.heap, self.k, Neighbor(measured[i], slot))
        self.set_reach(search)
        return 0
