"""Runs the adaptive walk for a batch of queries: encode, route, walk, then settle the cut."""

import numpy as np

from graphprop.errors import InputError

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t

from .codes cimport MAX_CHILDREN, Coder, Encoding, Router
from .cut_walk cimport CutWalker, Rule
from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from .layer cimport Layer, Row
from ..kernels.simd cimport (
    GP_COSINE, GP_F32, GP_F64, GP_INNER_PRODUCT, kernels, prefetch, prefetch_bytes, round_up,
)
from ..points.space cimport DenseSpace, Queries, Space, address
from ..threads cimport Task, borrow, run_all
from .walk cimport SCORE_BATCH, WalkerPool, score_of, slot_of, to_distance

cdef enum:
    QUERIES_AN_ITEM = 16
    LARGEST_GAP = 127  # the kernel counts no more than this between two bytes
    SPARE = 8  # room in the beam past the k-th and its reach, for vertices that may swap with it

# What the range of the codes cuts off a query is harmless up to this share of a squared distance.
cdef float HARMLESS_CLIPPING = 0.01
# From this much a byte, the query is so far out that the codes are not even tried.
cdef float HOPELESS_CLIPPING = 64


cdef inline int capped_part(const int8_t* first, const int8_t* second,
                            Py_ssize_t width) noexcept nogil:
    """Return what that cap takes from two codes' squared distance."""
    cdef int16_t gap, widest = 0
    cdef int lost = 0
    cdef Py_ssize_t i
    for i in range(width):
        gap = first[i] - second[i]
        widest = max(widest, max(gap, <int16_t>-gap))
    for i in range(width if widest > LARGEST_GAP else 0):
        gap = first[i] - second[i]
        lost += max(gap * gap - LARGEST_GAP * LARGEST_GAP, 0)
    return lost


cdef inline double ratio(double distance, double spacing) noexcept nogil:
    if not distance > 0:
        return 0
    return distance / spacing if spacing > 0 else INFINITY


cdef class QueryWalker(CutWalker):
    """A walker with its own buffers, so that a call for a few queries allocates none."""

    cdef Neighbor[::1] heap
    cdef Encoding few
    cdef Queries own_query

    cdef int visit_nearer(self, const int32_t* slots, Py_ssize_t count) except -1 nogil:
        """Like `visit`, but quicker where hardly any of the vertices will enter the beam."""
        cdef uint32_t scores[SCORE_BATCH]
        cdef Py_ssize_t batch, i
        while count:
            batch = min(<Py_ssize_t>SCORE_BATCH, count)
            self.score(slots, batch, scores)
            for i in range(batch):
                if scores[i] < self.limit:
                    self.visit(slots + i, 1)
            slots += batch
            count -= batch
        return 0


cdef class CutGraph:
    """Walks the links of a `NeighborIndex`, whose fields are explained there.

    `tags` gives each vertex's label, or -1 if its rows disagree, and lets a walk stop once the
    labels agree. Without tags, it seeks the nearest rows. Every walk scores the `watched` vertices.

    A query's *remoteness* is its distance from the nearest vertex found, over that vertex's
    spacing, `spacings[v] * unit`. Under inner products `spacings` are the vertices' lengths, and
    it is the distance between the two directions. Without `spacings` it is 0.
    """

    cdef Space space
    cdef Layer layer
    cdef Coder coder
    cdef Router router
    cdef object codes, live
    cdef const int32_t[::1] tags, starts, cluster_starts, watched, row_starts, rows
    cdef const float[::1] spacings
    cdef double unit
    cdef int metric_code
    cdef bint one_row_each
    cdef const uint8_t* live_flags
    cdef list idle

    def __init__(self, index, tags, watched):
        cdef Py_ssize_t n = index.space.size
        self.space, self.layer, self.idle = <Space?>index.space, <Layer?>index.layer, []
        self.row_starts, self.rows = index.members
        self.starts, self.cluster_starts = index.starts, index.cluster_starts
        self.spacings, self.unit = index.spacings, index.unit
        self.tags, self.watched = tags, watched
        dense = isinstance(self.space, DenseSpace)
        self.metric_code = (<DenseSpace>self.space).metric_code if dense else -1
        sizes = np.diff(index.members.starts.astype(np.int64))
        named = np.concatenate([index.starts, index.cluster_starts, watched]).view(np.uint32)
        fits = (self.layer.size == len(sizes) == n and self.layer.members is None
                and self.row_starts[0] == 0 and self.row_starts[n] == len(self.rows)
                and sizes.min() >= 0 and (named < n).all()
                and (tags is None or len(tags) == n)
                and (index.spacings is None or len(index.spacings) == n))
        if fits and index.codes is not None:
            self.coder, self.codes, self.router = index.codes.coder, index.codes.table, index.router
            fits = (dense and self.coder.dim == self.space.dim and self.codes.dtype == np.int8
                    and self.codes.shape == (n, self.coder.width) and self.codes.flags.c_contiguous)
        if not fits:
            raise InputError("the model is corrupt: its parts do not fit one another")
        if self.router is not None:
            self.router.check(self.codes)
        self.live, self.one_row_each = None if sizes.all() else sizes > 0, (sizes == 1).all()
        self.live_flags = <const uint8_t*>address(self.live)

    def _new_walker(self):
        cdef QueryWalker walker = QueryWalker(self.space, self.codes)
        walker.tags = NULL if self.tags is None else &self.tags[0]
        walker.row_starts = NULL if self.one_row_each else &self.row_starts[0]
        walker.own_query = Queries(np.zeros((1, self.space.dim)), [-1])
        walker.heap = np.empty(0, "f8,i8")
        if self.coder is not None:
            walker.few = Encoding(self.coder, self.router, True, QUERIES_AN_ITEM, 1)
        return walker

    def neighbors(self, queries, Rule rule, int n_threads, hidden=None, list trail=None):
        """Return k rows for each query, their distances, and how the walks went.

        `queries` are new vectors, or the `Queries` of vertices. A vertex walks from its own links,
        and gets -1 for the rows that those do not lead to. A row may stand in for a nearer one of
        its tag, and distances only order the rows unless the rule is weighted. `hidden` lists the
        vertices that each query must not see, padded with -1. `trail` receives the vertices that
        led the beam. The last two results are each query's remoteness, and (the greatest of those,
        the number of coded scores, the number of exact scores).
        """
        cdef Walks task = Walks.__new__(Walks)
        cdef Py_ssize_t count = len(queries), query
        cdef double most_remote = 0
        cdef int64_t coded_scores = 0, exact_scores = 0
        cdef QueryWalker walker
        if isinstance(queries, Queries):
            self.space.check(queries, queries.slots)
            task.vertices, queries = queries, queries.vectors
        if task.vertices is None or self.coder is not None:
            task.batch = DenseSpace(queries, "euclidean")
        if not (0 < rule.k <= self.rows.shape[0] and rule.beam >= 0 and (task.batch is None or (
            task.batch.dim == self.space.dim and task.batch.type_code in (GP_F32, GP_F64)
        ))):
            raise InputError("the queries or the settings do not fit the model")
        if hidden is not None:
            hidden = hidden[np.arange(count)].astype(np.int64).clip(-1, self.space.size - 1)
            task.hidden, task.n_hidden = np.ascontiguousarray(hidden), hidden.shape[1]
        n_threads = max(min(n_threads, count // QUERIES_AN_ITEM), 1) if self.space.threaded else 1
        task.graph, task.count = self, count
        task.pool = WalkerPool(self.idle, self._new_walker, n_threads)
        for walker in task.pool.walkers:
            walker.rule, walker.trail, task.encoded = rule, trail, walker.few
            walker.queries = walker.own_query if task.vertices is None else task.vertices
            walker.coded_scores = walker.exact_scores = 0
            if walker.heap.shape[0] < rule.k + SPARE:  # the rest keeps threads off one cache line
                walker.heap = np.empty(rule.k + SPARE, "f8,i8")

        rows, distances = np.empty((count, rule.k), np.int64), np.empty((count, rule.k))
        task.rows, task.distances = <int64_t*>address(rows), <double*>address(distances)
        remoteness = np.empty(count)
        task.remoteness = <double*>address(remoteness)
        if self.coder is not None:
            if count > QUERIES_AN_ITEM:
                task.encoded = Encoding(self.coder, self.router, True, count, n_threads)
            task.encoded.fill(task.batch, n_threads)
        if self.router is not None and count > QUERIES_AN_ITEM:
            # Near queries share what they bring into the cache.
            order = np.argsort(self.router.spans[np.asarray(task.encoded.leaves), 0])
            task.order = <const int64_t*>address(order)
        run_all(task, round_up(count, QUERIES_AN_ITEM) // QUERIES_AN_ITEM, n_threads)

        for walker in task.pool.walkers:
            coded_scores += walker.coded_scores
            exact_scores += walker.exact_scores
        task.pool.release()
        for query in range(count):
            most_remote = max(most_remote, task.remoteness[query])
        return rows, distances, remoteness, (most_remote, coded_scores, exact_scores)


cdef class Walks(Task):
    cdef CutGraph graph
    cdef DenseSpace batch
    cdef Queries vertices
    cdef Encoding encoded
    cdef WalkerPool pool
    cdef Py_ssize_t count, n_hidden
    cdef const int64_t[:, ::1] hidden
    cdef const int64_t* order
    cdef int64_t* rows
    cdef double* distances
    cdef double* remoteness

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t first = item * QUERIES_AN_ITEM, i
        for i in range(first, min(first + QUERIES_AN_ITEM, self.count)):
            if self.order and i + 1 < self.count:
                prefetch_bytes(&self.encoded.codes[self.order[i + 1], 0], self.graph.coder.width)
                prefetch(&self.encoded.extras[self.order[i + 1]])
                prefetch(&self.encoded.leaves[self.order[i + 1]])
            self.answer(<QueryWalker>borrow(self.pool.walkers, thread),
                        self.order[i] if self.order else i)
        return 0

    cdef int answer(self, QueryWalker walker, Py_ssize_t query) except -1 nogil:
        cdef Py_ssize_t k = walker.rule.k
        cdef Neighbor* heap = &walker.heap[0]
        cdef bint linked = True
        cdef bint coded = (walker.codes != NULL and walker.rule.coded and
                           self.encoded.extras[query].clipped < HOPELESS_CLIPPING * walker.width)
        if coded:
            walker.code = &self.encoded.codes[query, 0]
            walker.offset = self.encoded.extras[query].offset
            linked = self.search(walker, query)
        if not (coded and walker.size and self.codes_sufficed(walker, query)):
            self.aim_exactly(walker, query)
            linked = self.search(walker, query)
        coded = walker.code != NULL
        fill_heap(heap, k, INFINITY)
        if walker.size:
            self.collect(walker, query, heap)
        if self.graph.spacings is None:
            self.remoteness[query] = 0
        else:
            self.remoteness[query] = self.gauge(walker, query, coded) if linked else INFINITY
        empty_heap(heap, k, self.rows + query * k, self.distances + query * k)
        return 0

    cdef double gauge(self, QueryWalker walker, Py_ssize_t query, bint coded) except -1 nogil:
        """Return the remoteness of a query whose walk has found k rows."""
        cdef Py_ssize_t first = 0, kth = walker.kth_rank()
        while walker.live and not walker.live[slot_of(walker.beam[first])]:
            first += 1
        cdef double nearest = self.gauge_rank(walker, query, first, coded, 1)
        if kth == first:
            return nearest
        # The k-th may lie in a far cluster. In a plane, it is expected √k times as far away.
        return max(nearest, self.gauge_rank(walker, query, kth, coded, sqrt(walker.rule.k)))

    cdef double gauge_rank(self, QueryWalker walker, Py_ssize_t query, Py_ssize_t rank, bint coded,
                           double allowance) except -1 nogil:
        cdef double estimate = INFINITY, spacing, distance, lengths
        cdef int64_t slot = slot_of(walker.beam[rank])
        cdef const double* query_vector
        spacing = self.graph.spacings[slot] * self.graph.unit
        if coded:
            distance = sqrt(score_of(walker.beam[rank]) + walker.offset)
            estimate = ratio(distance / self.graph.coder.gain, spacing * allowance)
            if estimate <= walker.rule.near:
                return estimate
            self.aim_exactly(walker, query)  # rounding to bytes may be all of that distance
        walker.space.distances(walker.queries, walker.query, &slot, 1, &distance)
        if self.graph.metric_code == GP_INNER_PRODUCT:
            query_vector = walker.queries.vector(walker.query)
            lengths = spacing * sqrt(-kernels().exact[GP_INNER_PRODUCT][GP_F64](
                query_vector, query_vector, walker.space.dim))
            return (sqrt(max(2 + 2 * distance / lengths, 0)) if lengths > 0 else 2) / allowance
        if self.graph.metric_code == GP_COSINE:
            distance = sqrt(max(2 * distance, 0))
        return min(estimate, ratio(distance, spacing * allowance))

    cdef bint codes_sufficed(self, QueryWalker walker, Py_ssize_t query) noexcept nogil:
        """They do not for a query far out, or among points that they cannot part."""
        cdef Py_ssize_t stop = walker.contested()[1]
        cdef float farthest = score_of(walker.beam[stop - 1])
        cdef float harmless = 1 + HARMLESS_CLIPPING * (farthest + walker.offset)
        cdef Py_ssize_t rank
        if self.encoded.extras[query].clipped > harmless:
            return False
        if farthest < LARGEST_GAP * LARGEST_GAP:
            return (farthest > walker.width or stop < walker.rule.k + SPARE
                    or walker.first_rival(0) == walker.size)
        for rank in range(stop if walker.first_rival(0) < walker.size else 0):
            if capped_part(walker.code, walker.codes + slot_of(walker.beam[rank]) * walker.width,
                           walker.width) > harmless:
                return False
        return True

    cdef int search(self, QueryWalker walker, Py_ssize_t query) except -1 nogil:
        """Walk, and return whether the links led to enough rows."""
        cdef int32_t leaf[MAX_CHILDREN]
        cdef int32_t first, count, i
        cdef Py_ssize_t k = walker.rule.k
        cdef int64_t vertex = -1 if self.vertices is None else self.vertices.stored[query]
        cdef Row links
        walker.begin(k + SPARE + <Py_ssize_t>min(walker.rule.beam, <float>1e9),
                     self.graph.live_flags, vertex)
        for i in range(self.n_hidden):
            if self.hidden[query, i] >= 0:
                walker.visited[self.hidden[query, i]] = walker.stamp
        if vertex >= 0:
            links = self.graph.layer.row(vertex)
            walker.visit(links.links, links.count)
            walker.walk(self.graph.layer)
            return walker.kth_rank() < walker.size
        if self.graph.router is not None:
            first = self.graph.router.span_view[self.encoded.leaves[query], 0]
            count = self.graph.router.span_view[self.encoded.leaves[query], 1]
            for i in range(count):
                leaf[i] = first + i
            walker.visit(leaf, count)
        if not walker.code or not walker.size:
            walker.visit(&self.graph.starts[0], self.graph.starts.shape[0])
        if walker.rule.thorough:
            walker.visit(&self.graph.cluster_starts[0], self.graph.cluster_starts.shape[0])
        walker.walk(self.graph.layer)
        if self.graph.watched.shape[0]:  # last, when few of them can enter the beam
            walker.visit_nearer(&self.graph.watched[0], self.graph.watched.shape[0])
            walker.walk(self.graph.layer)
        if walker.kth_rank() < walker.size:
            return True
        walker.top_up(self.graph.layer, k)
        return False

    cdef int aim_exactly(self, QueryWalker walker, Py_ssize_t query) except -1 nogil:
        cdef double* vector = <double*>walker.own_query.coordinates
        cdef const void* given
        cdef Py_ssize_t i
        walker.code = NULL
        if self.vertices is not None:
            walker.aim(query)
            return 0
        given = self.batch.row(query)
        if self.batch.type_code == GP_F32:
            for i in range(self.batch.dim):
                vector[i] = (<const float*>given)[i]
        else:
            for i in range(self.batch.dim):
                vector[i] = (<const double*>given)[i]
        self.graph.space.prepare(vector, query)
        walker.aim(0)
        return 0

    cdef int collect(self, QueryWalker walker, Py_ssize_t query, Neighbor* heap) except -1 nogil:
        """Offer the leading vertices' rows, measuring those whose order can change the vote."""
        cdef Py_ssize_t k = walker.rule.k, first, stop, count, i
        cdef int32_t slots[SCORE_BATCH]
        cdef uint32_t scores[SCORE_BATCH]
        cdef bint measured = not walker.code
        first, stop = walker.contested()
        if not measured and walker.first_rival(first) >= stop:
            for i in range(min(walker.kth_rank() + 1, stop)):
                self.offer_rows(slot_of(walker.beam[i]), i + 1, heap, k)
            return 0
        for i in range(first):
            self.offer_rows(slot_of(walker.beam[i]), -INFINITY, heap, k)
        if not measured:
            for i in range(first, min(stop, first + 4)):
                prefetch_bytes((<DenseSpace>walker.space).row(slot_of(walker.beam[i])), 128)
            self.aim_exactly(walker, query)
        while first < stop:
            count = min(<Py_ssize_t>SCORE_BATCH, stop - first)
            for i in range(count):
                slots[i] = slot_of(walker.beam[first + i])
                scores[i] = score_of(walker.beam[first + i])
            if not measured:
                walker.score(slots, count, scores)
            for i in range(count):
                self.offer_rows(slots[i], min(to_distance(scores[i]), <float>3e38), heap, k)
            first += count
        return 0

    cdef inline void offer_rows(self, int32_t slot, double distance, Neighbor* heap,
                                Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t first = self.graph.row_starts[slot], at
        for at in range(first, min(self.graph.row_starts[slot + 1], first + k)):
            offer(heap, k, Neighbor(distance, self.graph.rows[at]))
