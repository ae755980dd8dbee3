"""The one beam walk. Searches, builders, replay and the classifier all steer this walker."""

from libc.math cimport sqrtf
from libc.string cimport memset

from .layer cimport Row
from ..kernels.simd cimport GP_EUCLIDEAN, GP_F64, kernels, prefetch, prefetch_bytes
from ..points.space cimport DenseSpace, allocate


cdef class Walker:
    """One thread's beam over a space: `aim`, `begin`, `visit` the starts, then `walk`.

    Subclasses change how vertices are scored, and when a walk has seen enough.
    """

    def __init__(self, Space space not None):
        cdef DenseSpace dense
        self.space, self.buffers, self.gain = space, [], 1
        # Untouched pages cost nothing, so there is room for the worst case.
        self.beam = <Entry*>allocate(self.buffers, 8 * (space.size + 1))
        self.visited = <uint8_t*>allocate(self.buffers, space.size)
        self.vector = <float*>allocate(self.buffers, 4 * space.dim)
        if isinstance(space, DenseSpace):
            dense = space
            magnitude = dense.magnitude() or 1
            if not 1e-12 < magnitude < 1e12:  # squares would leave the range of float32
                self.gain = magnitude ** {"cosine": 0, "inner_product": -2}.get(dense.metric, -1)
            elif dense.type_code != GP_F64:
                self.fast = kernels().fast[dense.metric_code][dense.type_code]

    cdef void aim(self, Py_ssize_t query) noexcept nogil:
        """Head for one of `self.queries`."""
        cdef Py_ssize_t i
        self.query = query
        if self.fast:
            for i in range(self.queries.dim):
                self.vector[i] = <float>self.queries.vector(query)[i]

    cdef void begin(self, Py_ssize_t keep, const uint8_t* live, int64_t masked) noexcept nogil:
        """Empty the beam, which will hold `keep` live vertices and any others nearer than those.

        `live` may be NULL. The walk goes on as if slot `masked` did not exist, unless it is -1.
        """
        self.stamp += 1
        if self.stamp == 0:
            memset(self.visited, 0, self.space.size)
            self.stamp = 1
        if masked >= 0:
            self.visited[masked] = self.stamp
        self.keep, self.live, self.reach, self.limit = keep, live, UNLIMITED, 0xFFFFFFFFU
        self.size = self.cursor = self.n_live = 0

    cdef int score(self, const int32_t* slots, Py_ssize_t count, uint32_t* out) except -1 nogil:
        """Score up to SCORE_BATCH vertices: their distance times `gain`, in single precision."""
        cdef int64_t wide[SCORE_BATCH]
        cdef double measured[SCORE_BATCH]
        cdef Py_ssize_t i
        if count <= 0:
            return 0
        self.exact_scores += count
        if self.fast:
            score_dense(<DenseSpace>self.space, self, slots, count, out)
            return 0
        for i in range(count):
            wide[i] = slots[i]
        self.space.distances(self.queries, self.query, wide, count, measured)
        for i in range(count):
            out[i] = to_score(<float>(measured[i] * self.gain))
        return 0

    cdef int visit(self, const int32_t* slots, Py_ssize_t count) except -1 nogil:
        """Offer the beam every one of these vertices that it has not seen."""
        cdef int32_t fresh[SCORE_BATCH]
        cdef uint32_t scores[SCORE_BATCH]
        cdef Entry entries[SCORE_BATCH]
        cdef uint8_t* visited = self.visited
        cdef uint8_t stamp = self.stamp
        cdef Py_ssize_t at = 0, stop, n_fresh, n_entries, i
        cdef uint32_t limit
        cdef int32_t slot
        while at < count:
            n_fresh, stop = 0, min(at + SCORE_BATCH, count)
            while at < stop:
                slot = slots[at]
                if slot < 0:
                    count = at
                    break
                # Counting, not branching: whether a vertex is new cannot be predicted.
                fresh[n_fresh] = slot
                n_fresh += visited[slot] != stamp
                visited[slot] = stamp
                at += 1
            self.score(fresh, n_fresh, scores)
            n_entries, limit = 0, self.limit
            for i in range(n_fresh):
                entries[n_entries] = <Entry>scores[i] << 32 | <Entry>fresh[i] << 1
                n_entries += scores[i] < limit
            for i in range(n_entries):
                if score_of(entries[i]) < self.limit:
                    insert(self, entries[i])
        return 0

    cdef bint settled(self) noexcept nogil:
        """Tell whether to stop before expanding the entry at `cursor`."""
        return self.cursor >= self.reach

    cdef int walk(self, Layer layer) except -1 nogil:
        """Expand the nearest unexpanded vertex until none is left, or the walk is settled."""
        cdef Py_ssize_t following
        cdef int32_t vertex
        cdef Row row
        while True:
            while self.cursor < self.size and self.beam[self.cursor] & 1:
                self.cursor += 1
            if self.cursor >= self.size or self.settled():
                return 0
            vertex = slot_of(self.beam[self.cursor])
            self.beam[self.cursor] |= 1
            if self.trail is not None and self.cursor == 0:
                with gil:
                    self.trail.append(vertex)
            following = self.cursor + 1
            while following < self.size and self.beam[following] & 1:
                following += 1
            if following < self.size and not layer.member_list:
                row = layer.stored_row(slot_of(self.beam[following]))
                prefetch(row.links)
                prefetch(row.links + 16)
            self.expand(layer, vertex)

    cdef int expand(self, Layer layer, int32_t vertex) except -1 nogil:
        cdef Row row = layer.row(vertex)
        return self.visit(row.links, row.count)

    cdef int top_up(self, Layer layer, Py_ssize_t wanted) except -1 nogil:
        """Where the links lead to fewer than `wanted` live vertices, walk on from other ones."""
        cdef int32_t slot = 0
        while self.n_live < wanted and slot < self.space.size:
            self.visit(&slot, 1)
            self.walk(layer)
            slot += 1
        return 0


cdef inline void insert(Walker walker, Entry entry) noexcept nogil:
    cdef Entry* beam = walker.beam
    cdef const uint8_t* live = walker.live
    cdef Py_ssize_t size = walker.size + 1, at = walker.size
    while at and beam[at - 1] > entry:
        beam[at] = beam[at - 1]
        at -= 1
    beam[at] = entry
    walker.cursor = min(walker.cursor, at)
    if live:
        walker.n_live += live[slot_of(entry)]
        while walker.n_live - live[slot_of(beam[size - 1])] >= walker.keep:
            size -= 1
            walker.n_live -= live[slot_of(beam[size])]
    else:
        walker.n_live = size = min(size, walker.keep)
    walker.size = size
    if walker.n_live == walker.keep:
        walker.limit = min(walker.limit, score_of(beam[size - 1]))


cdef inline void score_dense(DenseSpace space, Walker walker, const int32_t* slots,
                             Py_ssize_t count, uint32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef float distance
    for i in range(count):
        prefetch_bytes(space.row(slots[i]), min(space.row_bytes, 128))
    for i in range(count):
        if i + 1 < count:
            prefetch_bytes(<const char*>space.row(slots[i + 1]) + 128,
                           min(space.row_bytes - 128, 896))
        distance = walker.fast(walker.vector, space.row(slots[i]), space.dim)
        if space.metric_code == GP_EUCLIDEAN:
            distance = sqrtf(distance)
        # Overflow and NaN rank last, but still ahead of an empty beam's limit.
        out[i] = to_score(distance if distance < <float>3e38 else <float>3e38)


cdef class WalkerPool:
    """A walker for each thread of one call. Idle ones are kept, as making one touches memory."""

    def __cinit__(self, list idle, make, int n_threads):
        self.walkers = tuple([idle.pop() if idle else make() for _ in range(n_threads)])
        self.idle = idle

    cdef int release(self) except -1:
        for walker in self.walkers:
            (<Walker>walker).queries = (<Walker>walker).trail = None
        self.idle.extend(self.walkers)
        return 0
