"""Rigorous lower bounds that spare the scan nearly all of its exact distances.

Vectors are moved into a frame (centred, scaled, and normalised under cosine) as float32. A pair
is then dropped if its 8-bit codes, optionally of a projection, prove it to lie beyond the query's
radius, or else if its float32 distance does. For long rows, the codes of all coordinates come
between the two, and bound the distance from above as well. Manhattan distance has no use for
products, but sum |q - x| = sum q + sum x - 2 sum min(q, x) takes the same form, with overlaps.
Each bound allows for its own rounding, so the frame and the basis affect speed only.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from ..kernels.simd cimport (
    GP_COSINE, GP_EUCLIDEAN, GP_F32, GP_F64, GP_INNER_PRODUCT, GP_LINE, GP_MANHATTAN,
    GP_MOST_CODED_DIM, GP_PANEL, GP_TILE, kernels, lowest_bit, prefetch_row, round_up, unit_gain,
)
from ..points.space cimport Queries, address, allocate

from .projection import to_panels

cdef float UNIT_ROUNDOFF = 2.0 ** -24
cdef float LONGEST = 1e9  # a longer vector could overflow float32, so it passes every bound
cdef float UNBOUNDED = 4e9  # an error above any distance between the other vectors
cdef float UNDERFLOW = 1e-15  # above any length that is lost where squares underflow
FEWEST_ESTIMATED_DIM = 512  # shorter rows are quicker measured than estimated


cdef class Frame:
    """The frame `(vector - centre) * scale` for a space, where `scale` is a power of two.

    `basis` is None or, under Euclidean or cosine distance, orthonormal columns stored as panels.
    """

    def __init__(self, DenseSpace space not None, centre, double scale, basis):
        cdef int metric = space.metric_code
        if centre.shape != (space.dim,) or not (
            basis is None or (basis.shape[1:] == (space.dim, GP_PANEL) and metric <= GP_COSINE)
        ):
            raise ValueError("the centre and basis must fit the space")
        self.space, self.scale, self.kernels = space, scale, kernels()
        self.fast = self.kernels.fast[GP_EUCLIDEAN if metric == GP_COSINE else metric][GP_F32]
        self.lanes, self.lane_bits = self.kernels.sieve_panel, lowest_bit(self.kernels.sieve_panel)
        self.rounding = (space.dim + 32) * UNIT_ROUNDOFF  # one a term, and 32 for the other steps
        self.stride = round_up(space.dim, 8)  # the kernels' grain, in floats
        # A long sum may be given up after 5/8 and 13/16 of it; short parts would not repay a call.
        self.first_part = max(round_up(self.stride * 5 // 8, 32), 256)
        self.later_parts = max(round_up(self.stride * 3 // 16, 32), 128)
        self.overlaps = metric == GP_MANHATTAN and space.dim <= GP_MOST_CODED_DIM
        self.coded = metric != GP_MANHATTAN and space.dim <= GP_MOST_CODED_DIM
        self.centre = (centre * scale).astype("f8" if space.type_code == GP_F64 else "f4")
        self.basis = None if basis is None else np.ascontiguousarray(basis, np.float32)
        self.centre_data, self.basis_data = address(self.centre), address(self.basis)
        self.ones = np.ones(self.stride, np.float32) if self.overlaps else None
        self.origin = np.zeros(space.dim)
        self.components = 0 if basis is None else GP_PANEL * len(basis)
        self.code_dim = self.components + 8 if self.components else self.stride
        self.estimates = self.coded and space.dim >= FEWEST_ESTIMATED_DIM
        self.whole_dim = round_up(space.dim, GP_LINE) if self.components and self.estimates else 0
        # Points this much farther apart in the frame keep their order when float64 rounds.
        self.blur = 4e-6 * scale if metric == GP_COSINE else 0
        if metric == GP_INNER_PRODUCT:
            self.blur = 2e-10 * np.abs(self.centre.astype(np.float64)).sum()


cdef class Prepared:
    """Room for some vectors in a frame, as float32 and as codes."""

    def __init__(self, Frame frame not None, Py_ssize_t rows):
        self.frame, self.buffers = frame, []
        self.vectors = <float*>allocate(self.buffers, 4 * rows * frame.stride)
        self.projected = <float*>allocate(self.buffers, 4 * rows * (frame.components + 8))
        self.codes = <uint8_t*>allocate(self.buffers, rows * frame.code_dim)
        self.sketches = <Sketch*>allocate(self.buffers, rows * sizeof(Sketch))
        self.roundings = <gp_rounding*>allocate(self.buffers, 2 * rows * sizeof(gp_rounding))
        self.whole_roundings = self.roundings + (rows if frame.components else 0)
        self.whole_codes = <uint8_t*>allocate(self.buffers, rows * frame.whole_dim)


cdef class PreparedPoints(Prepared):
    """A block of stored points. It depends on no query, so it can serve any batch in its frame."""

    def __init__(self, Frame frame not None, Py_ssize_t wanted_rows):
        # The codes of 48 kB stay near the first cache, with at least 4 tiles and at most 64. For
        # the sake of `wanted_rows` they may take up to 1.6 MB, which is about a second cache.
        rows = min(max(48_000 // frame.stride, 4 * GP_TILE), 64 * GP_TILE)
        if frame.estimates:  # a query's codes, once fetched, should serve several survivors
            wanted_rows = max(wanted_rows, <Py_ssize_t>20 * GP_TILE)
        rows = max(rows, min(wanted_rows, MOST_BLOCK_ROWS, 1_600_000 // frame.stride))
        self.capacity = round_up(rows, GP_TILE)
        super().__init__(frame, self.capacity)
        self.terms = <float*>allocate(self.buffers, 4 * 3 * self.capacity)

    cdef int load(self, const int64_t* slots, Py_ssize_t count, Py_ssize_t listed) except -1 nogil:
        """Prepare up to `capacity` points, in place of those that were here.

        Of the `listed` slots, those after the first `count` will be asked for next.
        """
        cdef Py_ssize_t stored_type = self.frame.space.type_code, dim = self.frame.space.dim
        cdef Py_ssize_t i, prefetched = min(self.frame.space.row_bytes, 16384)  # two fit the cache
        # Scattered rows arrive in time if 6 kB of them are on their way.
        cdef Py_ssize_t lead = min(2 + 6144 // (prefetched + 64), MOST_AHEAD), encoded = 0
        cdef double gain = self.frame.scale
        cdef const void* source
        cdef gp_rounding rounded
        self.size = count
        for i in range(count):
            source = self.frame.space.row(slots[i])
            if i + lead < listed:
                prefetch_row(self.frame.space.row(slots[i + lead]), prefetched)
            # Round an earlier row while this one arrives. A projection needs the whole block.
            if i > 1 and self.frame.coded and not self.frame.basis_data:
                encode(self, self.frame, encoded, encoded + 1, False)
                encoded += 1
            if self.frame.space.metric_code == GP_COSINE:
                gain = self.frame.scale * unit_gain(source, stored_type, &self.frame.origin[0], dim)
            if not describe(self, self.frame, i, self.frame.kernels.shift[stored_type](
                source, gain, self.frame.centre_data, dim, self.vectors + i * self.frame.stride
            )):
                with gil:
                    self.frame.space.vectors([slots[i]])  # raises for NaN or infinity
            elif 0 < gain < 1e-37:  # float32 holds so small a gain only roughly
                self.sketches[i].error = UNBOUNDED
            self.sketches[i].is_zero = gain == 0
            if self.frame.overlaps:
                self.terms[3 * i + 1] = least_sum(self, self.frame, i)
        if not self.frame.coded:
            return 0
        encode(self, self.frame, encoded, count, False)
        for i in range(count):
            rounded = self.roundings[i]
            self.terms[3 * i], self.terms[3 * i + 2] = rounded.step, rounded.error
            self.terms[3 * i + 1] = (
                self.sketches[i].length if self.frame.space.metric_code == GP_INNER_PRODUCT else
                rounded.squared_norm * (1 - self.frame.rounding) - rounded.error * rounded.error
            )
        return 0


cdef class QueryBatch(Prepared):
    """Queries in a frame, packed in panels as the kernels read them."""

    def __init__(self, Frame frame not None, Queries queries not None):
        cdef Py_ssize_t n_panels = round_up(queries.size, frame.lanes) // frame.lanes, i
        if queries.dim != frame.space.dim:
            raise ValueError("the queries must fit the space")
        super().__init__(frame, n_panels * frame.lanes)
        centre, gains = frame.centre.astype(np.float64), np.full(queries.size, frame.scale)
        if frame.space.metric_code == GP_INNER_PRODUCT:
            # query . point = query . (point - centre) + query . centre, with the query at length 1
            norms = np.sqrt(np.einsum("ij,ij->i", queries.vectors, queries.vectors))
            gains = 1 / np.where(norms > 1e-140, norms, 1)  # below that, squares underflow
            self.offsets = (np.einsum("ij,j->i", queries.vectors, centre) * gains
                            + 1e-10 * np.abs(centre).sum())  # covers float64's rounding
            centre = np.zeros_like(centre)
        cdef const void* centre_data = address(centre)
        self.size, self.gains = queries.size, gains
        if frame.coded:
            self.panel_bytes = frame.kernels.panel_bytes(frame.code_dim)
            self.panels = <int8_t*>allocate(self.buffers, n_panels * self.panel_bytes)
        self.starts = <int32_t*>allocate(self.buffers, 4 * self.size)
        with nogil:
            for i in range(self.size):
                describe(self, frame, i, frame.kernels.shift[GP_F64](
                    queries.vector(i), self.gains[i], centre_data, queries.dim,
                    self.vectors + i * frame.stride))
                self.sketches[i].is_zero = frame.space.metric_code == GP_COSINE and (
                    unit_gain(queries.vector(i), GP_F64, &frame.origin[0], queries.dim) == 0)
                if frame.whole_dim:
                    encode_whole(self, frame, i, True)
                    self.starts[i] = frame.kernels.pack_one(self.whole_codes + i * frame.whole_dim,
                                                            frame.stride)
            if frame.coded:
                encode(self, frame, 0, self.size, True)
                for i in range(n_panels):
                    frame.kernels.pack(self.codes + i * frame.lanes * frame.code_dim,
                                       frame.code_dim, self.panels + i * self.panel_bytes)
        if frame.overlaps and self.size:
            vectors = np.asarray(<float[:n_panels * frame.lanes, :frame.stride]>self.vectors)
            self.buffers.append(panels := to_panels(vectors[:, :queries.dim].T))
            self.panels, self.panel_bytes = <int8_t*>address(panels), panels.nbytes // n_panels


cdef float least_sum(Prepared block, Frame frame, Py_ssize_t row) noexcept nogil:
    """Return a vector's sum, less all that rounding can add to a Manhattan distance from it."""
    cdef Sketch* sketch = &block.sketches[row]
    cdef float total = -frame.kernels.fast[GP_INNER_PRODUCT][GP_F32](
        &frame.ones[0], block.vectors + row * frame.stride, frame.stride)
    return total - sqrtf(frame.stride) * (4 * frame.rounding * sketch.length + 2 * sketch.error)


cdef inline bint describe(Prepared block, Frame frame, Py_ssize_t row,
                          float squares) noexcept nogil:
    """Record a shifted vector's length and error; return whether it can be bounded."""
    cdef Sketch* sketch = &block.sketches[row]
    sketch.length = sqrtf(squares) * (1 + frame.rounding)
    if not sketch.length < LONGEST:
        memset(block.vectors + row * frame.stride, 0, 4 * frame.stride)
        sketch.length, sketch.error = 0, UNBOUNDED
        return False
    sketch.error = 4 * UNIT_ROUNDOFF * sketch.length + UNDERFLOW  # shifting rounds up to 4 times
    if frame.space.metric_code == GP_COSINE:
        sketch.error += 4 * UNIT_ROUNDOFF * <float>frame.scale
    return True


cdef inline void encode(Prepared block, Frame frame, Py_ssize_t first, Py_ssize_t stop,
                        bint are_queries) noexcept nogil:
    cdef float* rows = block.projected if frame.basis_data else block.vectors
    cdef float* row
    cdef float allowance, residual, projection_error = 0
    cdef Py_ssize_t i, j
    cdef Sketch* sketch
    if frame.basis_data:
        frame.kernels.project(block.vectors, block.size, frame.stride, frame.space.dim,
                              frame.basis_data, frame.components, rows, frame.code_dim)
    for i in range(first, stop):
        sketch, row = &block.sketches[i], rows + i * frame.code_dim
        if frame.basis_data:
            # The length outside the basis is one more coordinate, spread over eight bytes.
            projection_error = sqrtf(frame.components) * frame.rounding * sketch.length
            allowance = 2 * projection_error + 6 * frame.rounding * sketch.length
            allowance *= sketch.length
            residual = frame.kernels.fast[GP_INNER_PRODUCT][GP_F32](row, row, frame.components)
            residual += sketch.length * sketch.length
            residual = sqrtf(residual) if residual > 0 else 0
            projection_error += allowance / (max(residual, sqrtf(allowance)) + UNDERFLOW)
            for j in range(frame.components, frame.code_dim):
                row[j] = residual * sqrtf(0.125)
            if not are_queries:
                block.whole_roundings[i].step = 0  # not yet coded
        block.roundings[i] = with_error(
            frame.kernels.quantize(row, frame.code_dim, are_queries,
                                   block.codes + i * frame.code_dim),
            projection_error + 2 * sketch.error)


cdef void encode_whole(Prepared block, Frame frame, Py_ssize_t row, bint is_query) noexcept nogil:
    block.whole_roundings[row] = with_error(
        frame.kernels.quantize(block.vectors + row * frame.stride, frame.stride, is_query,
                               block.whole_codes + row * frame.whole_dim),
        2 * block.sketches[row].error)


cdef inline gp_rounding with_error(gp_rounding rounded, float earlier) noexcept nogil:
    rounded.error = 1.01 * (rounded.error + earlier)  # the hundredth covers their own rounding
    return rounded


cdef class Sieve:
    """One thread's limits for a batch of queries, against blocks of up to `rows` points.

    A query's reach is its radius in the frame. Under inner product that is a negated dot product.
    """

    def __init__(self, QueryBatch batch not None, Py_ssize_t rows):
        cdef Py_ssize_t lanes = batch.frame.lanes
        self.frame, self.batch, self.buffers = batch.frame, batch, []
        self.first_query, self.stop_query = 0, batch.size
        self.products = <float*>allocate(self.buffers, 4 * lanes * rows)
        self.passed = <uint8_t*>allocate(self.buffers, lanes * rows // 8 + 8)
        self.limits = <float*>allocate(self.buffers, 4 * 3 * round_up(batch.size, lanes))
        self.intervals = <Interval*>allocate(self.buffers, lanes * rows * sizeof(Interval))
        self.pairs, self.dots, self.occupied = np.empty((3, lanes * rows + 1), np.int32)
        self.reach = np.full(batch.size, np.inf, np.float32)

    cdef double to_reach(self, Py_ssize_t query, double radius) noexcept nogil:
        """Return a reach that holds every point strictly within the radius."""
        cdef double reach
        if self.frame.space.metric_code == GP_INNER_PRODUCT:
            reach = radius * self.batch.gains[query] * self.frame.scale + self.batch.offsets[query]
            reach += 1e-5 * fabs(reach)  # for its rounding
            return max(reach, -2.0 * LONGEST) if reach < 2.0 * LONGEST else 2.0 * LONGEST
        if radius <= 0:
            return -1
        # Between unit vectors, 1 - cos is half the squared Euclidean distance. 1e-11 covers
        # float64's rounding of it, and 1e15 keeps the square of the reach within float32.
        reach = sqrt(2 * radius + 1e-11) if self.frame.space.metric_code == GP_COSINE else radius
        return min(reach * self.frame.scale * (1 + self.frame.rounding), 1e15)

    cdef void narrow(self, Py_ssize_t query, double reach) noexcept nogil:
        """Let through, from now on, only the points that may lie within the reach."""
        cdef gp_rounding rounded = self.batch.roundings[query]
        cdef Py_ssize_t lanes = self.frame.lanes, lane = query & (lanes - 1)
        cdef float* limits = self.limits + 3 * (query - lane) + lane
        cdef double unit = 1 / <double>rounded.step if self.frame.coded else 0
        if reach >= self.reach[query]:
            return
        self.reach[query] = reach
        if self.frame.space.metric_code == GP_INNER_PRODUCT:
            limits[0] = -reach * unit
            limits[lanes] = -(rounded.error + self.frame.rounding) * unit
            limits[2 * lanes] = -(1.01 + rounded.error) * unit
        elif reach < 0:
            limits[0], limits[lanes], limits[2 * lanes] = 1e37, 0, 0  # above any product
        elif self.frame.overlaps:
            limits[0] = (least_sum(self.batch, self.frame, query) - reach) / 2
            limits[lanes] = 0.5
        else:
            reach = min(reach + rounded.error, 2.0 * UNBOUNDED)
            limits[0] = (rounded.squared_norm * (1 - self.frame.rounding) - reach**2) * unit / 2
            limits[lanes] = unit / 2
            limits[2 * lanes] = -reach * unit

    cdef void leaders(self, PreparedPoints points, Py_ssize_t panel, Py_ssize_t wanted,
                      int32_t* rows) noexcept nogil:
        """List each query's likeliest rows, as (wanted, lanes), and keep them from `survivors`."""
        cdef Py_ssize_t lanes = self.frame.lanes, i
        multiply(self, points, 0, points.size, panel, self.products)
        self.frame.kernels.leaders(self.products, points.size - points.size % GP_TILE,
                                   points.terms, self.limits + panel * 3 * lanes, wanted, rows)
        for i in range(wanted * lanes):
            if rows[i] >= 0:
                self.products[rows[i] * lanes + (i & (lanes - 1))] = -INFINITY

    cdef Py_ssize_t survivors(self, PreparedPoints points, Py_ssize_t first, Py_ssize_t count,
                              Py_ssize_t panel, bint multiplied) noexcept nogil:
        """List in `pairs`, as row * lanes + lane, what the products with a panel let pass.

        The rows are `count` from `first`, a multiple of the tile. `leaders` has `multiplied` them.
        """
        cdef uint8_t* passed = self.passed
        cdef bint keeps_products = self.frame.estimates and not self.frame.components
        cdef Py_ssize_t lanes = self.frame.lanes, size = count * lanes // 8, at, i
        cdef Py_ssize_t n_occupied = 0, found = 0
        cdef uint64_t bits, used = (1ULL << min(self.stop_query - panel * lanes, lanes)) - 1
        used &= ~0ULL << max(self.first_query - panel * lanes, 0)
        for at in range(self.frame.lane_bits, 6):  # repeat it for each row in 64 bits
            used |= used << (1 << at)
        if multiplied or self.frame.overlaps:
            if not multiplied:
                multiply(self, points, first, count, panel, self.products)
            self.frame.kernels.compare(self.products, count, points.terms + 3 * first,
                                       self.limits + panel * 3 * lanes, passed)
        elif self.frame.coded:
            multiply(self, points, first, count, panel, self.products if keeps_products else NULL)
        else:
            memset(passed, 255, size)
        memset(&passed[size], 0, 8)
        # Which bits are set cannot be predicted, so these loops branch on it as little as they can.
        for at in range(0, size, 8):
            memcpy(&bits, &passed[at], 8)
            self.occupied[n_occupied] = at
            n_occupied += (bits & used) != 0
        for i in range(n_occupied):
            memcpy(&bits, &passed[self.occupied[i]], 8)
            bits, at = bits & used, first * lanes + 8 * self.occupied[i]
            while bits:
                for _ in range(4):
                    self.pairs[found] = at + lowest_bit(bits | 1ULL << 63)
                    found += bits != 0
                    bits &= bits - 1
        return found

    cdef Py_ssize_t estimate(self, PreparedPoints points, Py_ssize_t first, Py_ssize_t panel,
                             Py_ssize_t found) noexcept nogil:
        """Give the `survivors` their `intervals`, and keep those that may be within reach.

        An interval comes from the codes of all coordinates. Without one, its upper end is infinite.
        """
        cdef Py_ssize_t lanes = self.frame.lanes, bits = self.frame.lane_bits, i, row, query
        cdef Py_ssize_t first_query = panel * lanes, kept = 0
        cdef bint projected = self.frame.components > 0
        cdef bint inner = self.frame.space.metric_code == GP_INNER_PRODUCT
        cdef double product, error, squares, slack, lower, upper, rounding = self.frame.rounding
        cdef gp_rounding x, q
        if projected:
            for i in range(found):
                if points.whole_roundings[self.pairs[i] >> bits].step == 0:
                    encode_whole(points, self.frame, self.pairs[i] >> bits, False)
            self.frame.kernels.pair_products(
                points.whole_codes, self.batch.whole_codes + first_query * self.frame.whole_dim,
                self.batch.starts + first_query, self.frame.whole_dim, &self.pairs[0], found,
                &self.dots[0])
        for i in range(found):
            row, query = self.pairs[i] >> bits, first_query + (self.pairs[i] & (lanes - 1))
            x, q = points.whole_roundings[row], self.batch.whole_roundings[query]
            product = <double>q.step * (<double>x.step * self.dots[i] if projected else
                                        self.products[self.pairs[i] - first * lanes])
            if inner:
                error = (q.error + rounding) * points.sketches[row].length
                error += (1.01 + q.error) * x.error
                lower, upper = -product - error, -product + error
            else:
                error, squares = x.error + q.error, <double>x.squared_norm + q.squared_norm
                slack, squares = 2 * rounding * squares, squares - 2 * product
                if squares - slack > (self.reach[query] + error) ** 2:
                    continue
                lower, upper = 0, INFINITY
                if squares - slack > 16 * error * error:  # codes cannot rank nearer points
                    lower, upper = sqrt(squares - slack) - error, sqrt(squares + slack) + error
            if not upper < LONGEST or error >= LONGEST or (
                points.sketches[row].is_zero or self.batch.sketches[query].is_zero
            ):
                upper = INFINITY
            self.pairs[kept] = self.pairs[i]
            self.intervals[kept] = Interval(lower, upper + self.frame.blur)
            kept += 1
        return kept

    cdef bint may_be_within(self, PreparedPoints points, Py_ssize_t row,
                            Py_ssize_t query) noexcept nogil:
        cdef Sketch* sketch = &points.sketches[row]
        cdef const float* vector = self.batch.vectors + query * self.frame.stride
        cdef const float* point = points.vectors + row * self.frame.stride
        cdef float reach = self.reach[query], distance = 0
        cdef float error = 2 * (sketch.error + self.batch.sketches[query].error)
        cdef Py_ssize_t start = 0, length = self.frame.first_part, stride = self.frame.stride
        if self.frame.space.metric_code == GP_INNER_PRODUCT:
            error = 2 * (self.frame.rounding * sketch.length + sketch.error)
            return self.frame.fast(vector, point, stride) - error <= reach
        if reach < 0:
            return False
        if self.frame.space.metric_code == GP_MANHATTAN:
            reach += error * sqrtf(stride)
        else:
            reach = (reach + error) * (reach + error)
        while start < stride and distance <= reach:
            distance += self.frame.fast(vector + start, point + start, min(length, stride - start))
            start += length
            length = self.frame.later_parts
        return distance <= reach


cdef void multiply(Sieve sieve, PreparedPoints points, Py_ssize_t first, Py_ssize_t count,
                   Py_ssize_t panel, float* products) noexcept nogil:
    """Store the points' products with a panel of queries, if asked, and which codes pass."""
    cdef const int8_t* packed = sieve.batch.panels + panel * sieve.batch.panel_bytes
    cdef Py_ssize_t stride = sieve.frame.stride, code_dim = sieve.frame.code_dim
    cdef Py_ssize_t lanes = sieve.frame.lanes
    count = round_up(count, GP_TILE)
    if sieve.frame.overlaps:
        sieve.frame.kernels.overlap(points.vectors + first * stride, count, stride,
                                    sieve.frame.space.dim, packed, lanes, products, lanes)
    else:
        sieve.frame.kernels.sieve(points.codes + first * code_dim, count, code_dim,
                                  points.terms + 3 * first, packed,
                                  sieve.limits + panel * 3 * lanes, sieve.passed, products)
