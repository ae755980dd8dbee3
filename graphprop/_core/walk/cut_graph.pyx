"""Runs the adaptive walk for a batch of queries: encode, route, walk, then settle the cut."""

import numpy as np

from graphprop.errors import InputError

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t

from .codes cimport ENCODE_ROWS, MAX_CHILDREN, Coder, Extra, Router
from .cut_walk cimport CutWalker, Rule
from ..heap cimport Neighbor, empty_heap, fill_heap, offer
from .layer cimport Layer
from ..kernels.simd cimport (
    GP_COSINE, GP_F32, GP_F64, GP_INNER_PRODUCT, kernels, prefetch, prefetch_bytes, round_up,
)
from ..points.space cimport DenseSpace, Queries, Space, address, allocate
from ..threads cimport Task, run_all
from .walk cimport SCORE_BATCH, WalkerPool, borrow_walkers, score_of, slot_of, to_distance

cdef enum:
    QUERIES_AN_ITEM = 16
    LARGEST_GAP = 127  # the kernel counts no more than this between two bytes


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
    """A walker with room for the queries that it encodes, and for the one it measures from."""

    cdef float* scratch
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
    """Vertices with their points, links and labels.

    Vertex v stands for the identical training rows `rows[row_starts[v]:row_starts[v + 1]]`, and
    is only walked through if there are none. Its tag is their label, or -1 if they disagree.
    Walks without codes also start from `starts`, and thorough ones from `cluster_starts`. Every
    walk scores the `watched` vertices. `coder`, `codes` and `router` may all be None.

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
    cdef const uint8_t* live_flags
    cdef list idle

    def __init__(self, Space space not None, Layer layer not None, row_starts, rows, tags, starts,
                 Coder coder, codes, Router router, cluster_starts, watched, spacings,
                 double unit):
        cdef Py_ssize_t n = space.size
        self.space, self.layer, self.idle = space, layer, []
        self.coder, self.codes, self.router = coder, None if coder is None else codes, router
        self.row_starts, self.rows, self.tags, self.starts = row_starts, rows, tags, starts
        self.cluster_starts, self.watched = cluster_starts, watched
        self.spacings, self.unit = spacings, unit
        self.metric_code = (<DenseSpace>space).metric_code if isinstance(space, DenseSpace) else -1
        sizes = np.diff(row_starts.astype(np.int64))
        fits = (layer.size == len(sizes) == len(tags) == n and layer.members is None
                and row_starts[0] == 0 and row_starts[n] == len(rows) and sizes.min() >= 0
                and len(starts) and len(cluster_starts)
                and np.concatenate([starts, cluster_starts, watched]).view(np.uint32).max() < n
                and (spacings is None or len(spacings) == n))
        if fits and coder is not None:
            fits = (isinstance(space, DenseSpace) and coder.dim == space.dim
                    and codes.shape == (n, coder.width) and codes.dtype == np.int8
                    and codes.flags.c_contiguous and router.centroids.shape[1] == coder.width
                    and router.n_codes <= n)
        if not fits:
            raise InputError("the model is corrupt: its parts do not fit one another")
        self.live = None if sizes.all() else sizes > 0
        self.live_flags = <const uint8_t*>address(self.live)

    def _new_walker(self):
        cdef QueryWalker walker = QueryWalker(self.space, self.codes)
        walker.tags, walker.row_starts = &self.tags[0], &self.row_starts[0]
        walker.own_query = Queries(np.zeros((1, self.space.dim)), [-1])
        if self.coder is not None:
            walker.scratch = <float*>allocate(walker.buffers, 4 * self.coder.scratch_size)
        return walker

    def neighbors(self, queries, Rule rule, int n_threads, masked=None, list trail=None):
        """Return the k rows that vote on each query, their distances, and how the walks went.

        A row may stand in for a nearer one of its class, and distances are true only where a
        weighted vote needs them. `masked` has a row of vertices to hide from each query, padded
        with -1. `trail` receives the vertices that led the beam. The last two results are each
        query's remoteness, and (the greatest of those, the coded scores, the exact scores).
        """
        cdef Prediction task = Prediction.__new__(Prediction)
        cdef DenseSpace view = DenseSpace(queries, "euclidean")
        cdef Py_ssize_t count = view.size, heap_entries, query
        cdef double most_remote = 0
        cdef int64_t coded_scores = 0, exact_scores = 0
        cdef QueryWalker walker
        if (view.dim != self.space.dim or view.type_code not in (GP_F32, GP_F64)
                or not 0 < rule.k <= self.rows.shape[0] or not rule.beam >= 0):
            raise InputError("the queries or the settings do not fit the model")
        if masked is not None:
            masked = masked[np.arange(count)].astype(np.int64).clip(-1, self.space.size - 1)
            task.masked = np.ascontiguousarray(masked)
        n_threads = max(min(n_threads, count // QUERIES_AN_ITEM), 1) if self.space.threaded else 1
        task.graph, task.batch, task.masking = self, view, masked is not None
        task.pool = borrow_walkers(self.idle if trail is None else [], self._new_walker, n_threads)
        for walker in task.pool.walkers:
            walker.rule, walker.queries = rule, walker.own_query
            walker.coded_scores = walker.exact_scores = 0
            if trail is not None:
                walker.start_trail()

        rows, distances = np.empty((count, rule.k), np.int64), np.empty((count, rule.k))
        task.rows, task.distances = <int64_t*>address(rows), <double*>address(distances)
        remoteness = np.empty(count)
        task.remoteness = <double*>address(remoteness)
        # One allocation holds the threads' heaps and the queries' extras, leaves and codes.
        task.code_bytes = 0 if self.coder is None else self.coder.width
        heap_entries = (rule.k + 8) * n_threads
        buffer = np.empty(16 * heap_entries + count * (12 + task.code_bytes), np.uint8)
        task.heaps = <Neighbor*>address(buffer)
        task.extras = <Extra*>(task.heaps + heap_entries)
        task.leaves = <int32_t*>(task.extras + count)
        task.codes = <int8_t*>(task.leaves + count)

        if self.coder is not None:
            task.encoding = True
            run_all(task, round_up(count, ENCODE_ROWS) // ENCODE_ROWS, n_threads)
            task.encoding = False
            if count > QUERIES_AN_ITEM:  # near queries share what they bring into the cache
                order = np.argsort(self.router.spans[np.asarray(<int32_t[:count]>task.leaves), 0])
                task.order = <const int64_t*>address(order)
        run_all(task, round_up(count, QUERIES_AN_ITEM) // QUERIES_AN_ITEM, n_threads)

        for walker in task.pool.walkers:
            coded_scores += walker.coded_scores
            exact_scores += walker.exact_scores
            if trail is not None:
                trail.extend(walker.read_trail())
        task.pool.release()
        for query in range(count):
            most_remote = max(most_remote, task.remoteness[query])
        return rows, distances, remoteness, (most_remote, coded_scores, exact_scores)


cdef class Prediction(Task):
    cdef CutGraph graph
    cdef DenseSpace batch
    cdef WalkerPool pool
    cdef bint encoding, masking
    cdef const int64_t[:, ::1] masked
    cdef const int64_t* order
    cdef Py_ssize_t code_bytes
    cdef int8_t* codes
    cdef Extra* extras
    cdef int32_t* leaves
    cdef Neighbor* heaps
    cdef int64_t* rows
    cdef double* distances
    cdef double* remoteness

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t step = ENCODE_ROWS if self.encoding else QUERIES_AN_ITEM
        cdef Py_ssize_t first = item * step, stop = min(first + step, self.batch.size), i
        if self.encoding:
            self.encode(<QueryWalker>self.pool.members[thread], first, stop)
            return 0
        for i in range(first, stop):
            if self.order and i + 1 < self.batch.size:
                prefetch_bytes(self.codes + self.order[i + 1] * self.code_bytes, self.code_bytes)
                prefetch(self.extras + self.order[i + 1])
                prefetch(self.leaves + self.order[i + 1])
            self.classify(<QueryWalker>self.pool.members[thread],
                          self.order[i] if self.order else i, thread)
        return 0

    cdef void encode(self, QueryWalker walker, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t query
        self.graph.coder.encode(self.batch, first, stop - first, True, walker.scratch,
                                self.codes + first * self.code_bytes, self.extras + first)
        for query in range(first, stop):
            self.leaves[query] = self.graph.router.leaf(self.codes + query * self.code_bytes)

    cdef int classify(self, QueryWalker walker, Py_ssize_t query, int thread) except -1 nogil:
        cdef Py_ssize_t k = walker.rule.k
        cdef Neighbor* heap = self.heaps + (k + 8) * thread
        cdef bint coded = (self.code_bytes and walker.rule.coded
                           and self.extras[query].clipped < 64 * self.code_bytes)
        cdef bint linked = True
        if coded:
            walker.code = self.codes + query * self.code_bytes
            walker.offset = self.extras[query].offset
            linked = self.search(walker, query)
        if not (coded and self.codes_sufficed(walker, query)):
            self.aim_exactly(walker, query)
            linked = self.search(walker, query)
        coded = walker.code != NULL
        fill_heap(heap, k, INFINITY)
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
        spacing = self.graph.spacings[slot] * self.graph.unit
        if coded:
            distance = sqrt(score_of(walker.beam[rank]) + self.extras[query].offset)
            estimate = ratio(distance / self.graph.coder.gain, spacing * allowance)
            if estimate <= walker.rule.near:
                return estimate
            self.aim_exactly(walker, query)  # rounding to bytes may be all of that distance
        walker.space.distances(walker.queries, 0, &slot, 1, &distance)
        if self.graph.metric_code == GP_INNER_PRODUCT:
            lengths = spacing * sqrt(-kernels().exact[GP_INNER_PRODUCT][GP_F64](
                walker.queries.coordinates, walker.queries.coordinates, self.batch.dim))
            return (sqrt(max(2 + 2 * distance / lengths, 0)) if lengths > 0 else 2) / allowance
        if self.graph.metric_code == GP_COSINE:
            distance = sqrt(max(2 * distance, 0))
        return min(estimate, ratio(distance, spacing * allowance))

    cdef bint codes_sufficed(self, QueryWalker walker, Py_ssize_t query) noexcept nogil:
        """They do not for a query far out, or among points that they cannot part."""
        cdef Py_ssize_t stop = walker.contested()[1]
        cdef float farthest = score_of(walker.beam[stop - 1])
        cdef float harmless = 1 + 0.01 * (farthest + walker.offset)
        cdef Py_ssize_t rank
        if self.extras[query].clipped > harmless:
            return False
        if farthest < LARGEST_GAP * LARGEST_GAP:
            return (farthest > self.code_bytes or stop < walker.rule.k + 8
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
        cdef Py_ssize_t keep = k + 8 + <Py_ssize_t>min(walker.rule.beam, <float>1e9)
        walker.begin(keep, self.graph.live_flags, -1)
        for i in range(self.masked.shape[1] if self.masking else 0):
            if self.masked[query, i] >= 0:
                walker.visited[self.masked[query, i]] = walker.stamp
        if self.code_bytes:
            first = self.graph.router.span_view[self.leaves[query], 0]
            count = self.graph.router.span_view[self.leaves[query], 1]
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
        cdef const void* row = self.batch.row(query)
        cdef double* vector = <double*>walker.own_query.coordinates
        cdef Py_ssize_t i
        if self.batch.type_code == GP_F32:
            for i in range(self.batch.dim):
                vector[i] = (<const float*>row)[i]
        else:
            for i in range(self.batch.dim):
                vector[i] = (<const double*>row)[i]
        self.graph.space.prepare(vector, query)
        walker.code = NULL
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
