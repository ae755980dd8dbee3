/* The sieve's kernels. The level gives the tile, and the type and limits of the sums. */
/* Round a row (dim a multiple of 8) to bytes around 128, coarsely enough that no sum overflows. */
KERNEL gp_rounding AT(gp_quantize)(const float *row, size_t dim, int is_query, uint8_t *codes) {
    const size_t chunk = AT(chunk)(dim);
    const float limit = is_query ? AT(query_limit) : 127;
    vf peak = {0}, errors = {0}, norms = {0};
    float fullest = 0, top = 0;
    for (size_t start = 0; start < dim; start += chunk) {
        vf squares = {0};
        for (size_t i = start; i < start + chunk && i < dim; i += LANES) {
            vf x = AT(padded)(row + i, 4 * (dim - i));
            squares += x * x;
            peak = AT(larger)(peak, AT(abs_float)(x));
        }
        fullest = AT(fullest_lane)(squares) > fullest ? AT(fullest_lane)(squares) : fullest;
    }
    EACH(lane, LANES) top = peak[lane] > top ? peak[lane] : top;
    float step = sqrtf(fullest) / AT(longest_in_lane)(chunk);
    step = (top / limit > step ? top / limit : step) + 1e-9f; /* a row of zeros needs a step too */
    const float inverse = 1 / step, magic = 0x1.8p23f + 128; /* adding it rounds into the low byte */
    for (size_t i = 0; i < dim; i += LANES) {
        vf x = AT(padded)(row + i, 4 * (dim - i)), shifted = x * inverse + magic, code = shifted - magic;
        vf change = x - code * step;
        errors += change * change;
        norms += code * code;
        if (AT(is_half)(4 * (dim - i))) EACH(lane, LANES / 2) codes[i + lane] = (uint8_t)((vi)shifted)[lane];
        else AT(store_low_bytes)((vi)shifted, codes + i);
    }
    return (gp_rounding){step, AT(sum_float)(norms) * step * step, sqrtf(AT(sum_float)(errors))};
}

/* Lay out the codes of GP_PANEL queries. Each chunk holds the sums to start from, which cancel the
 * points' offset of 128, and then four signed coordinates of each query at a time. */
KERNEL size_t AT(gp_panel_bytes)(size_t dim) { return GP_PANEL * (dim + 4 * (1 + (dim - 1) / AT(chunk)(dim))); }
KERNEL void AT(gp_pack)(const uint8_t *codes, size_t dim, int8_t *panel) {
    for (size_t start = 0, chunk = AT(chunk)(dim); start < dim; start += chunk) {
        AT(sums) *sums = memset(panel, 0, 4 * GP_PANEL);
        panel += 4 * GP_PANEL;
        for (size_t i = start; i < start + chunk && i < dim; i += 4, panel += 4 * GP_PANEL) {
            EACH(query, GP_PANEL) EACH(j, 4) panel[4 * query + j] = codes[query * dim + i + j] - 128;
            EACH(c, GP_PANEL / LANES) sums[c] -= AT(add_products)((AT(sums)){0}, (vu){0} + 0x8080, ((const vu *)panel)[c]);
        }
    }
}

/* A bit for each lane in which product > limits[0] + limits[1] * term[1] + limits[2] * term[2]. */
INLINE unsigned AT(passing)(vf product, const float *term, const float *limits, int lane) {
    vf needed = *(const vf *)(limits + lane) + *(const vf *)(limits + GP_PANEL + lane) * term[1];
    needed += *(const vf *)(limits + 2 * GP_PANEL + lane) * term[2];
    return AT(sign_bits)(needed - product) << lane;
}

/* Takes the rows from `row` up to `stop`, in tiles of `height` rows and `width` vectors of queries. */
INLINE void AT(sieve)(const uint8_t *codes, size_t row, size_t stop, int height, size_t dim, const float *terms,
                      const int8_t *panel, const float *limits, uint16_t *passed, float *products) {
    enum { width = AT(sieve_vectors) };
    const size_t chunk = AT(chunk)(dim);
    for (; row < stop; row += height) EACH(part, GP_PANEL / (width * LANES)) {
        const int8_t *queries = panel + part * width * BYTES;
        vi dots[AT(sieve_rows)][width];
        size_t i = 0;
        do {
            const size_t start = i, end = i + chunk < dim ? i + chunk : dim;
            AT(sums) sums[AT(sieve_rows)][width];
            EACH(r, height) EACH(c, width) sums[r][c] = ((const AT(sums) *)queries)[c];
            queries += 4 * GP_PANEL;
            do {
                EACH(r, height) {
                    int32_t word;
                    memcpy(&word, codes + (row + r) * dim + i, 4);
                    EACH(c, width) {
                        sums[r][c] = AT(add_products)(sums[r][c], (vu)((vi){0} + word), ((const vu *)queries)[c]);
                        KEEP_IN_REGISTER(sums[r][c]);
                    }
                }
                queries += 4 * GP_PANEL;
            } while ((i += 4) < end);
            if (start) EACH(r, height) EACH(c, width) dots[r][c] += AT(widen)(sums[r][c]);
            else EACH(r, height) EACH(c, width) dots[r][c] = AT(widen)(sums[r][c]);
        } while (i < dim);
        EACH(r, height) {
            const float *term = terms + 3 * (row + r);
            unsigned bits = 0;
            EACH(c, width) {
                const int lane = (width * part + c) * LANES;
                const vf product = __builtin_convertvector(dots[r][c], vf) * term[0];
                if (products) *(vf *)(products + (row + r) * GP_PANEL + lane) = product;
                else bits |= AT(passing)(product, term, limits, lane);
            }
            if (!products) passed[row + r] = part ? passed[row + r] | bits : bits;
        }
    }
}

/* For each coded point and each query of a panel, the product is terms[0] * dot(point, query). Store
 * it if there are `products`, and otherwise whether it passes. count is a multiple of GP_TILE. */
KERNEL void AT(gp_sieve)(const uint8_t *codes, size_t count, size_t dim, const float *terms,
                         const int8_t *panel, const float *limits, uint16_t *passed, float *products) {
    const size_t tiled = AT(sieve_rows) - GP_TILE ? count - count % AT(sieve_rows) : count;
    if (products) AT(sieve)(codes, 0, tiled, AT(sieve_rows), dim, terms, panel, limits, NULL, products);
    else AT(sieve)(codes, 0, tiled, AT(sieve_rows), dim, terms, panel, limits, passed, NULL);
    AT(sieve)(codes, tiled, count, GP_TILE, dim, terms, panel, limits, passed, products);
}

KERNEL void AT(gp_compare)(const float *products, size_t count, const float *terms, const float *limits,
                           uint16_t *passed) {
    for (size_t row = 0; row < count; row++) {
        unsigned bits = 0;
        EACH(c, GP_PANEL / LANES)
            bits |= AT(passing)(AT(floats)(products, row * GP_PANEL + c * LANES, GP_F32), terms + 3 * row, limits, c * LANES);
        passed[row] = bits;
    }
}

/* Leave the lower of two scores in the first, and let each keep its row. */
INLINE void AT(order_pair)(vf *low, vi *low_row, vf *high, vi *high_row) {
    const vi moved = (*low_row ^ *high_row) & (*high < *low);
    const vf least = AT(smaller)(*low, *high);
    *high = AT(larger)(*low, *high), *low = least, *low_row ^= moved, *high_row ^= moved;
}

/* For each query, `wanted` rows that pass by most, one from a tile at most; -1 where there is none.
 * They are written as (wanted, GP_PANEL). count is a multiple of GP_TILE. */
KERNEL void AT(gp_leaders)(const float *products, size_t count, const float *terms, const float *limits,
                           size_t wanted, int32_t *rows) {
    for (int lane = 0; lane < GP_PANEL; lane += LANES) {
        const vf weight = AT(floats)(limits, GP_PANEL + lane, GP_F32);
        vf best[GP_MOST_LEADERS];
        vi best_row[GP_MOST_LEADERS];
        for (size_t i = 0; i < wanted; i++) best[i] = (vf){0} + INFINITY, best_row[i] = (vi){0} - 1;
        for (size_t first = 0; first < count; first += GP_TILE) {
            vf score[GP_TILE];
            vi row[GP_TILE];
            EACH(r, GP_TILE) {
                score[r] = weight * terms[3 * (first + r) + 1] - AT(floats)(products, (first + r) * GP_PANEL + lane, GP_F32);
                row[r] = (vi){0} + (int32_t)(first + r);
                if (r) AT(order_pair)(score, row, score + r, row + r);
            }
            for (size_t i = 0; i < wanted; i++) AT(order_pair)(best + i, best_row + i, score, row);
        }
        for (size_t i = 0; i < wanted; i++) *(vi *)(rows + i * GP_PANEL + lane) = best_row[i];
    }
}
