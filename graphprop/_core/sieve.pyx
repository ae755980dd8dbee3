"""Rigorous lower bounds that spare the scan nearly all of its exact distances.

Rows are moved into a frame (centred, scaled, and normalised under cosine) as float32. A pair is
then dropped if its 8-bit codes, optionally of a projection, prove it to lie beyond the probe's
radius, or else if its float32 distance does. Manhattan distance has no use for products, but
sum |q - x| = sum q + sum x - 2 sum min(q, x) takes the same form, with overlaps in their place.
Each bound allows for its own rounding, so the frame and the basis affect speed only.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .simd cimport (
    GP_COSINE, GP_EUCLIDEAN, GP_F32, GP_F64, GP_INNER_PRODUCT, GP_MANHATTAN, GP_PANEL, GP_TILE,
    gp_rounding, kernels, lowest_bit, prefetch_bytes, round_up,
)
from .space cimport address, allocate

from .projection import to_panels

cdef enum:
    CACHED_BLOCK_ROWS = 384
    MAX_CODED_DIM = 65536  # keeps the integer sums and their rounding allowance small

cdef float UNIT_ROUNDOFF = 2.0 ** -24
# Rows longer than this in the frame could overflow float32, so they pass every bound.
cdef float LONGEST = 1e9
cdef float UNBOUNDED = 4e9
cdef float UNDERFLOW = 1e-15


cdef class Sieve:
    """Bounds from `probes` to the rows of `space`, in the frame `(row - centre) * scale`.

    `scale` is a power of two. `basis` is None, or orthonormal columns stored as panels of shape
    (dim, 16); it must be None unless the metric is Euclidean or cosine. Blocks hold what
    fits the cache, or up to `wanted_rows`.
    """

    def __init__(self, DenseSpace space not None, Probes probes not None, centre, double scale,
                 basis, Py_ssize_t wanted_rows, int n_threads):
        cdef int metric = space.metric_code, thread
        if probes.dim != space.dim or centre.shape != (space.dim,) or not (
            basis is None or (basis.shape[1:] == (space.dim, GP_PANEL) and metric <= GP_COSINE)
        ):
            raise ValueError("the probes, centre and basis must fit the space")
        self.space, self.scale, self.n_probes, self.kernels = space, scale, probes.size, kernels()
        self.fast = self.kernels.fast[GP_EUCLIDEAN if metric == GP_COSINE else metric][GP_F32]
        self.rounding = (space.dim + 32) * UNIT_ROUNDOFF
        self.stride = round_up(space.dim, 8)
        # A long sum is given up once its first parts pass the radius.
        self.first_part = max(round_up(self.stride * 5 // 8, 32), 256)
        self.later_parts = max(round_up(self.stride * 3 // 16, 32), 128)
        self.overlaps = metric == GP_MANHATTAN and space.dim <= MAX_CODED_DIM
        self.coded = metric != GP_MANHATTAN and space.dim <= MAX_CODED_DIM

        row_centre = (centre * scale).astype("f8" if space.type_code == GP_F64 else "f4")
        basis = None if basis is None else np.ascontiguousarray(basis, np.float32)
        ones = np.ones(self.stride, np.float32) if self.overlaps else None
        self.buffers, self.ones = [row_centre, basis, ones], <const float*>address(ones)
        self.row_centre, self.basis = address(row_centre), <const float*>address(basis)
        self.centre, self.origin = row_centre.astype(np.float64), np.zeros(space.dim)
        self.components = 0 if basis is None else GP_PANEL * len(basis)
        self.code_dim = self.components + 8 if self.components else self.stride
        # Short chunks round more finely, which the crowded distances of high dimensions need.
        self.chunk = min(self.code_dim, 64 if self.code_dim > 1024 else 144)

        rows = min(max(48_000 // self.stride, 24), CACHED_BLOCK_ROWS)
        rows = max(rows, min(wanted_rows, MOST_BLOCK_ROWS, 1_600_000 // self.stride))
        self.block_rows = round_up(rows, GP_TILE)
        self.blocks = <Block*>allocate(self.buffers, n_threads * sizeof(Block))
        for thread in range(n_threads):
            self.blocks[thread] = self.new_block(self.block_rows, round_up(probes.size, GP_PANEL))
        self.load_probes(probes)

    cdef Block new_block(self, Py_ssize_t rows, Py_ssize_t probes) except *:
        cdef Block block
        block.rows = <float*>allocate(self.buffers, 4 * rows * self.stride)
        block.projected = <float*>allocate(self.buffers, 4 * rows * (self.components + 8))
        block.codes = <uint8_t*>allocate(self.buffers, rows * self.code_dim)
        block.sketches = <Sketch*>allocate(self.buffers, rows * sizeof(Sketch))
        block.terms = <float*>allocate(self.buffers, 4 * 3 * rows)
        block.products = <float*>allocate(self.buffers, 4 * GP_PANEL * rows if probes else 0)
        block.limits = <float*>allocate(self.buffers, 4 * 3 * probes)
        block.reach = <float*>allocate(self.buffers, 4 * probes)
        return block

    cdef int load_probes(self, Probes probes) except -1:
        cdef const double* centre = &self.centre[0]
        cdef Block* block = &self.probe_block
        cdef Py_ssize_t i
        cdef float* row
        block[0] = self.new_block(round_up(probes.size, GP_PANEL), 0)
        gains = np.full(probes.size, self.scale)
        if self.space.metric_code == GP_INNER_PRODUCT:
            # probe . row = probe . (row - centre) + probe . centre, with the probe at unit length
            norms = np.sqrt(np.einsum("ij,ij->i", probes.vectors, probes.vectors))
            gains = 1 / np.where(norms > 0, norms, 1)
            self.probe_offsets = (np.einsum("ij,j->i", probes.vectors, self.centre) * gains
                                  + 1e-10 * np.abs(self.centre).sum())
            centre = &self.origin[0]
        self.probe_gains = gains
        with nogil:
            for i in range(probes.size):
                row = block.rows + i * self.stride
                self.describe(&block.sketches[i], row, self.kernels.shift[GP_F64](
                    probes.vector(i), self.probe_gains[i], centre, probes.dim, row))
            if self.coded:
                self.encode(block, probes.size, 63)  # so that two byte products fit 16 bits
        if self.overlaps and probes.size:
            rows = np.asarray(<float[:probes.size, :self.stride]>block.rows)
            self.buffers.append(to_panels(rows[:, :probes.dim].T))
            self.panels = <const int8_t*>address(self.buffers[len(self.buffers) - 1])
            self.panel_bytes = 4 * GP_PANEL * probes.dim
        return self.pack_panels() if self.coded else 0

    cdef int pack_panels(self) except -1:
        """Lay the probes' codes out as the sieve kernel reads them."""
        cdef Py_ssize_t chunks = round_up(self.code_dim, self.chunk) // self.chunk, probe, i, j
        cdef Py_ssize_t padded = round_up(self.n_probes, GP_PANEL)
        cdef const uint8_t* codes
        cdef int8_t* out
        cdef uint16_t* start_sums = NULL
        self.panel_bytes = GP_PANEL * (self.code_dim + 4 * chunks)
        self.panels = <int8_t*>allocate(self.buffers, padded // GP_PANEL * self.panel_bytes)
        for probe in range(self.n_probes):
            codes = self.probe_block.codes + probe * self.code_dim
            out = <int8_t*>self.panels + probe // GP_PANEL * self.panel_bytes + probe % GP_PANEL * 4
            for i in range(0, self.code_dim, 4):
                if <int>i % <int>self.chunk == 0:
                    start_sums = <uint16_t*>out
                    out += 4 * GP_PANEL
                for j in range(4):
                    out[j] = codes[i + j] - 128
                start_sums[0] -= 128 * (codes[i] + codes[i + 1] - 256)
                start_sums[1] -= 128 * (codes[i + 2] + codes[i + 3] - 256)
                out += 4 * GP_PANEL
        return 0

    cdef float least_sum(self, Block* block, Py_ssize_t row) noexcept nogil:
        """Return a row's sum, less all that rounding can add to a Manhattan distance from it."""
        cdef Sketch* sketch = &block.sketches[row]
        cdef float total = -self.kernels.fast[GP_INNER_PRODUCT][GP_F32](
            self.ones, block.rows + row * self.stride, self.stride)
        return total - sqrtf(self.stride) * (4 * self.rounding * sketch.length + 2 * sketch.drift)

    cdef bint describe(self, Sketch* sketch, float* row, float squared_length) noexcept nogil:
        """Record a shifted row's length and drift; return whether it can be bounded."""
        sketch.length = sqrtf(squared_length) * (1 + self.rounding)
        if not sketch.length < LONGEST:
            memset(row, 0, 4 * self.stride)
            sketch.length, sketch.drift = 0, UNBOUNDED
            return False
        sketch.drift = 4 * UNIT_ROUNDOFF * sketch.length + UNDERFLOW
        if self.space.metric_code == GP_COSINE:
            sketch.drift += 4 * UNIT_ROUNDOFF * <float>self.scale
        return True

    cdef void encode(self, Block* block, Py_ssize_t count, float limit) noexcept nogil:
        cdef float* rows = block.projected if self.basis else block.rows
        cdef float* row
        cdef float allowance, residual, projection_drift = 0
        cdef Py_ssize_t i, j
        cdef Sketch* sketch
        cdef gp_rounding rounded
        if self.basis:
            self.kernels.project(block.rows, count, self.stride, self.space.dim, self.basis,
                                 self.components, rows, self.code_dim)
        for i in range(count):
            sketch, row = &block.sketches[i], rows + i * self.code_dim
            if self.basis:
                # The length outside the basis is one more coordinate, spread over eight bytes.
                projection_drift = sqrtf(self.components) * self.rounding * sketch.length
                allowance = 2 * projection_drift + 6 * self.rounding * sketch.length
                allowance *= sketch.length
                residual = self.kernels.fast[GP_INNER_PRODUCT][GP_F32](row, row, self.components)
                residual += sketch.length * sketch.length
                residual = sqrtf(residual) if residual > 0 else 0
                projection_drift += allowance / (max(residual, sqrtf(allowance)) + UNDERFLOW)
                for j in range(self.components, self.code_dim):
                    row[j] = residual * sqrtf(0.125)
            rounded = self.kernels.quantize(row, self.code_dim, self.chunk, limit,
                                            block.codes + i * self.code_dim)
            sketch.step, sketch.code_norm = rounded.step, rounded.squared_norm
            sketch.code_drift = 1.01 * (rounded.error + projection_drift + 2 * sketch.drift)

    cdef int load(self, Block* block, const int64_t* slots, Py_ssize_t count) except -1 nogil:
        """Bring up to `block_rows` stored rows into a thread's block."""
        cdef int stored_type = self.space.type_code
        cdef Py_ssize_t i, dim = self.space.dim
        cdef double gain = self.scale, squared_norm
        cdef const void* source
        cdef float* row
        cdef Sketch* sketch
        for i in range(count):
            source, row = self.space.row(slots[i]), block.rows + i * self.stride
            if i + 2 < count:
                prefetch_bytes(self.space.row(slots[i + 2]), min(self.space.row_bytes, 512))
            if self.space.metric_code == GP_COSINE:
                squared_norm = self.kernels.exact[GP_EUCLIDEAN][stored_type](
                    &self.origin[0], source, dim)
                gain = self.scale / sqrt(squared_norm) if squared_norm > 0 else 0
            if not self.describe(&block.sketches[i], row, self.kernels.shift[stored_type](
                source, gain, self.row_centre, dim, row
            )):
                with gil:
                    self.space.vectors([slots[i]])  # raises for NaN or infinity
            elif 0 < gain < 1e-37:  # float32 holds so small a gain only roughly
                block.sketches[i].drift = UNBOUNDED
            if self.overlaps:
                block.terms[3 * i + 1] = self.least_sum(block, i)
        if not self.coded:
            return 0
        self.encode(block, count, 127)
        for i in range(count):
            sketch = &block.sketches[i]
            block.terms[3 * i], block.terms[3 * i + 2] = sketch.step, sketch.code_drift
            block.terms[3 * i + 1] = (
                sketch.length if self.space.metric_code == GP_INNER_PRODUCT
                else sketch.code_norm * (1 - self.rounding) - sketch.code_drift * sketch.code_drift
            )
        return 0

    cdef void set_radius(self, Block* block, Py_ssize_t probe, double radius) noexcept nogil:
        """Let through, from now on, only the rows that may lie strictly within the radius."""
        cdef Sketch* sketch = &self.probe_block.sketches[probe]
        cdef float* limits = block.limits + probe // GP_PANEL * 3 * GP_PANEL + probe % GP_PANEL
        cdef int metric = self.space.metric_code
        cdef double reach, unit = 1 / <double>sketch.step if self.coded else 0
        if metric == GP_INNER_PRODUCT:
            # The least dot product in the frame that is within the radius.
            reach = -radius * self.probe_gains[probe] * self.scale - self.probe_offsets[probe]
            reach = min(max(reach - 1e-5 * fabs(reach), -2.0 * LONGEST), 2.0 * LONGEST)
            block.reach[probe] = reach
            limits[0] = reach * unit
            limits[GP_PANEL] = -(sketch.code_drift + self.rounding) * unit
            limits[2 * GP_PANEL] = -(1.01 + sketch.code_drift) * unit
        elif radius <= 0:
            block.reach[probe] = -1
            limits[0], limits[GP_PANEL], limits[2 * GP_PANEL] = 1e37, 0, 0
        else:
            # Between unit vectors, 1 - cos is half the squared Euclidean distance.
            reach = (sqrt(2 * radius + 1e-11) if metric == GP_COSINE else radius) * self.scale
            block.reach[probe] = reach = min(reach * (1 + self.rounding), 1e15)
            if self.overlaps:
                limits[0] = (self.least_sum(&self.probe_block, probe) - reach) / 2
                limits[GP_PANEL] = 0.5
                return
            reach = min(reach + sketch.code_drift, 2.0 * UNBOUNDED)
            limits[0] = (sketch.code_norm * (1 - self.rounding) - reach * reach) * unit / 2
            limits[GP_PANEL] = unit / 2
            limits[2 * GP_PANEL] = -reach * unit

    cdef void multiply(self, Block* block, Py_ssize_t first, Py_ssize_t count, Py_ssize_t panel,
                       float* products, uint16_t* passed) noexcept nogil:
        """Store the rows' products with a panel of probes; without `products`, which pass."""
        cdef const int8_t* probes = self.panels + panel * self.panel_bytes
        count = round_up(count, GP_TILE)
        if self.overlaps:
            self.kernels.overlap(block.rows + first * self.stride, count, self.stride,
                                 self.space.dim, probes, GP_PANEL, products, GP_PANEL)
        else:
            self.kernels.sieve(block.codes + first * self.code_dim, count, self.code_dim,
                               self.chunk, block.terms + 3 * first, probes,
                               block.limits + panel * 3 * GP_PANEL, passed, products)

    cdef void leaders(self, Block* block, Py_ssize_t count, Py_ssize_t panel, Py_ssize_t wanted,
                      int32_t* rows) noexcept nogil:
        """List each probe's likeliest rows, as (wanted, 16), and keep those from `survivors`."""
        cdef Py_ssize_t i
        self.multiply(block, 0, count, panel, block.products, NULL)
        self.kernels.leaders(block.products, count - count % GP_TILE, block.terms,
                             block.limits + panel * 3 * GP_PANEL, wanted, rows)
        for i in range(wanted * GP_PANEL):
            if rows[i] >= 0:
                block.products[rows[i] * GP_PANEL + i % GP_PANEL] = -INFINITY

    cdef Py_ssize_t survivors(self, Block* block, Py_ssize_t first, Py_ssize_t count,
                              Py_ssize_t panel, bint multiplied, int* pairs) noexcept nogil:
        """List, as row * 16 + lane, the pairs with a panel of probes that the products let pass.

        The rows are `count` from `first`, a multiple of the tile. `leaders` has `multiplied` them.
        """
        cdef uint16_t passed[MOST_BLOCK_ROWS + 4]
        cdef Py_ssize_t lanes = min(self.n_probes - panel * GP_PANEL, <Py_ssize_t>GP_PANEL)
        cdef uint64_t bits, used = ((1ULL << lanes) - 1) * 0x0001000100010001ULL
        cdef Py_ssize_t row, found = 0
        if multiplied or self.overlaps:
            if not multiplied:
                self.multiply(block, first, count, panel, block.products, NULL)
            self.kernels.compare(block.products, count, block.terms + 3 * first,
                                 block.limits + panel * 3 * GP_PANEL, passed)
        elif self.coded:
            self.multiply(block, first, count, panel, NULL, passed)
        else:
            memset(passed, 255, 2 * count)
        memset(&passed[count], 0, 8)
        for row in range(0, count, 4):
            memcpy(&bits, &passed[row], 8)
            bits &= used
            while bits:
                pairs[found] = (first + row) * GP_PANEL + lowest_bit(bits)
                found += 1
                bits &= bits - 1
        return found

    cdef bint may_be_within(self, Block* block, Py_ssize_t row, Py_ssize_t probe) noexcept nogil:
        cdef Sketch* sketch = &block.sketches[row]
        cdef const float* query = self.probe_block.rows + probe * self.stride
        cdef const float* point = block.rows + row * self.stride
        cdef float reach = block.reach[probe], distance = 0
        cdef float drift = 2 * (sketch.drift + self.probe_block.sketches[probe].drift)
        cdef Py_ssize_t start = 0, length = self.first_part
        if self.space.metric_code == GP_INNER_PRODUCT:
            drift = 2 * (self.rounding * sketch.length + sketch.drift)
            return drift - self.fast(query, point, self.stride) >= reach
        if reach < 0:
            return False
        if self.space.metric_code == GP_MANHATTAN:
            reach += drift * sqrtf(self.stride)
        else:
            reach = (reach + drift) * (reach + drift)
        while start < self.stride and distance <= reach:
            distance += self.fast(query + start, point + start, min(length, self.stride - start))
            start += length
            length = self.later_parts
        return distance <= reach
