/* Projections, and the byte codes that the walk compares. */
/* out = rows @ basis, with the basis stored as panels of (dim, GP_PANEL). An element is a float or,
 * with GP_SHORT_PRODUCTS, a pair of int16; GP_MINIMA adds the lesser factor, not the product. Each
 * sum runs in one order whatever the tile, so a row's result does not depend on the rows beside it. */
INLINE void AT(project_tile)(const float *rows, size_t stride, size_t dim, const float *basis,
                             float *out, size_t out_stride, int height, int width, int terms) {
    const int shorts = terms == GP_SHORT_PRODUCTS;
    vf sums[GP_TILE][8];
    vi whole[GP_TILE][8];
    EACH(r, height) EACH(c, width) sums[r][c] = (vf){0}, whole[r][c] = (vi){0};
    for (size_t i = 0; i < dim; i++) EACH(r, height) EACH(c, width) {
        const float *axes = basis + (c * LANES / GP_PANEL * dim + i) * GP_PANEL + c * LANES % GP_PANEL;
        if (shorts) {
            int32_t pair;
            memcpy(&pair, rows + r * stride + i, 4);
            whole[r][c] = AT(add_short_products)(whole[r][c], (vi){0} + pair, *(const vi *)axes);
            KEEP_IN_REGISTER(whole[r][c]);
        } else if (terms == GP_MINIMA) {
            sums[r][c] += AT(smaller)(rows[r * stride + i] - (vf){0}, *(const vf *)axes);
        } else {
            sums[r][c] += rows[r * stride + i] * *(const vf *)axes;
        }
    }
    EACH(r, height) EACH(c, width) {
        if (shorts) sums[r][c] = __builtin_convertvector(whole[r][c], vf);
        *(vf *)(out + r * out_stride + c * LANES) = sums[r][c];
    }
}

/* Takes the rows `height` at a time, and the columns `width` vectors at a time while that many are left. */
#define PROJECT(first, stop, height, width, terms)                            \
    for (; c + (width) * LANES <= columns; c += (width) * LANES) for (size_t r = first; r < stop; r += height) \
        AT(project_tile)((const float *)rows + r * stride, stride, dim, (const float *)basis + (c - c % GP_PANEL) * dim + c % GP_PANEL, \
                         out + r * out_stride + c, out_stride, height, width, terms);
#define DEFINE_PROJECT(name, terms)                                           \
    KERNEL void AT(name)(const void *rows, size_t count, size_t stride, size_t dim, \
                         const void *basis, size_t columns, float *out, size_t out_stride) { \
        size_t tiled = count - count % GP_TILE, c = 0;                        \
        PROJECT(0, tiled, GP_TILE, 2, terms)                                  \
        if (2 * LANES > GP_PANEL) PROJECT(0, tiled, GP_TILE, 1, terms)        \
        c = 0; /* a lone row needs eight sums to hide the latency of adding */ \
        PROJECT(tiled, count, 1, 8, terms)                                    \
        if (4 * LANES > 2 * GP_PANEL) PROJECT(tiled, count, 1, 4, terms)      \
        PROJECT(tiled, count, 1, GP_PANEL / LANES, terms)                     \
    }
DEFINE_PROJECT(gp_project, GP_FLOAT_PRODUCTS)
DEFINE_PROJECT(gp_project_shorts, GP_SHORT_PRODUCTS)
DEFINE_PROJECT(gp_overlap, GP_MINIMA)

KERNEL void AT(gp_to_shorts)(const float *row, size_t dim, float gain, int16_t *out) {
    for (size_t i = 0; i < dim; i++) out[i] = (int16_t)(row[i] * gain);
}

INLINE void AT(code_distances)(const int8_t *query, const int8_t *codes, size_t width,
                               const int32_t *slots, size_t count, uint32_t *out) {
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < width; at += 64) __builtin_prefetch(codes + slots[i] * width + at);
    for (size_t i = 0; i < count; i += 4) {
        const int8_t *rows[4];
        vi sums[4] = {{0}};
        EACH(r, 4) rows[r] = codes + slots[i + r < count ? i + r : i] * width;
        for (size_t at = 0; at < width; at += BYTES) EACH(r, 4) {
            const vu gaps = AT(gaps)((vu)AT(padded)(query + at, width - at), (vu)AT(padded)(rows[r] + at, width - at));
            sums[r] = AT(add_bytes)(sums[r], gaps, gaps);
        }
        AT(store_four_sums)(sums, out + i);
    }
}

/* Squared distances from one code to some of a table's. width is a multiple of GP_GRAIN, and out has
 * room for count rounded up to 4. */
KERNEL void AT(gp_code_distances)(const int8_t *query, const int8_t *codes, size_t width,
                                  const int32_t *slots, size_t count, uint32_t *out) {
    if (width == 64) AT(code_distances)(query, codes, 64, slots, count, out); /* the usual widths, unrolled */
    else if (width == 128) AT(code_distances)(query, codes, 128, slots, count, out);
    else AT(code_distances)(query, codes, width, slots, count, out);
}
