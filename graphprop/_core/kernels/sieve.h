/* The sieve's kernels. The level gives the tile, and the type and limits of the sums. */
/* Floats that are not negative order as integers do, whose maximum the compiler takes by halves. */
INLINE float AT(largest_lane)(vf v) {
    union { vf whole; int32_t lanes[LANES]; } split = {v};
    union { int32_t bits; float value; } top = {0};
    _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) top.bits = split.lanes[i] > top.bits ? split.lanes[i] : top.bits;
    return top.value;
}

/* Round a row (dim a multiple of 8) to bytes around the level's offset, coarsely enough that no sum overflows. */
KERNEL gp_rounding AT(gp_quantize)(const float *row, size_t dim, int is_query, uint8_t *codes) {
    const size_t chunk = AT(chunk)(dim);
    const float limit = is_query ? AT(query_limit) : 127;
    vf peak = {0}, errors = {0}, norms = {0};
    float fullest = 0;
    for (size_t start = 0; start < dim; start += chunk) {
        vf squares = {0};
        for (size_t i = start; i < start + chunk && i < dim; i += LANES) {
            vf x = AT(padded)(row + i, 4 * (dim - i));
            squares += x * x;
            peak = AT(larger)(peak, AT(abs_float)(x));
        }
        fullest = AT(fullest_lane)(squares) > fullest ? AT(fullest_lane)(squares) : fullest;
    }
    const float top = AT(largest_lane)(peak);
    float step = sqrtf(fullest) / AT(longest_in_lane)(chunk);
    step = (top / limit > step ? top / limit : step) + 1e-9f; /* a row of zeros needs a step too */
    const float inverse = 1 / step, magic = 0x1.8p23f + AT(code_offset); /* adding it rounds into the low byte */
    for (size_t i = 0; i < dim; i += LANES) {
        vf x = AT(padded)(row + i, 4 * (dim - i)), shifted = x * inverse + magic, code = shifted - magic;
        vf change = x - code * step;
        errors += change * change;
        norms += code * code;
        uint8_t bytes[LANES];
        AT(store_low_bytes)((vi)shifted, bytes);
        if (AT(is_half)(4 * (dim - i))) memcpy(codes + i, bytes, LANES / 2);
        else memcpy(codes + i, bytes, LANES);
    }
    return (gp_rounding){step, AT(sum_float)(norms) * step * step, sqrtf(AT(sum_float)(errors))};
}

/* Lay out the codes of SIEVE_PANEL queries. Each chunk holds the sums to start from, which cancel the
 * points' offset, and then four signed coordinates of each query at a time. */
KERNEL size_t AT(gp_panel_bytes)(size_t dim) { return SIEVE_PANEL * (dim + 4 * (1 + (dim - 1) / AT(chunk)(dim))); }
KERNEL void AT(gp_pack)(const uint8_t *codes, size_t dim, int8_t *panel) {
    for (size_t start = 0, chunk = AT(chunk)(dim); start < dim; start += chunk) {
        AT(sums) *sums = memset(panel, 0, 4 * SIEVE_PANEL);
        panel += 4 * SIEVE_PANEL;
        for (size_t i = start; i < start + chunk && i < dim; i += 4, panel += 4 * SIEVE_PANEL) {
            EACH(query, SIEVE_PANEL) EACH(j, 4) panel[4 * query + j] = codes[query * dim + i + j] - AT(code_offset);
            EACH(c, SIEVE_PANEL / LANES) sums[c] -= AT(add_products)((AT(sums)){0}, (vu){0} + 0x0101 * AT(code_offset), ((const vu *)panel)[c]);
        }
    }
}

/* A bit for each lane in which product > limits[0] + limits[1] * term[1] + limits[2] * term[2]. */
INLINE unsigned AT(passing)(vf product, const float *term, const float *limits, int lane) {
    vf needed = *(const vf *)(limits + lane) + *(const vf *)(limits + SIEVE_PANEL + lane) * term[1];
    needed += *(const vf *)(limits + 2 * SIEVE_PANEL + lane) * term[2];
    return AT(sign_bits)(needed - product);
}

/* Takes tiles of GP_TILE rows and `width` vectors of queries. */
INLINE void AT(sieve)(const uint8_t *codes, size_t count, size_t dim, const float *terms,
                      const int8_t *panel, const float *limits, uint8_t *passed, float *products) {
    enum { height = GP_TILE, width = AT(sieve_vectors) };
    const size_t chunk = AT(chunk)(dim);
    for (size_t row = 0; row < count; row += height) EACH(part, SIEVE_PANEL / (width * LANES)) {
        const int8_t *queries = panel + part * width * BYTES;
        vi dots[height][width];
        size_t i = 0;
        do {
            const size_t start = i, end = i + chunk < dim ? i + chunk : dim;
            AT(sums) sums[height][width];
            EACH(r, height) EACH(c, width) sums[r][c] = ((const AT(sums) *)queries)[c];
            queries += 4 * SIEVE_PANEL;
            do {
                EACH(r, height) {
                    int32_t word;
                    memcpy(&word, codes + (row + r) * dim + i, 4);
                    EACH(c, width) {
                        sums[r][c] = AT(add_products)(sums[r][c], (vu)((vi){0} + word), ((const vu *)queries)[c]);
                        KEEP_IN_REGISTER(sums[r][c]);
                    }
                }
                queries += 4 * SIEVE_PANEL;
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
                if (products) *(vf *)(products + (row + r) * SIEVE_PANEL + lane) = product;
                bits |= AT(passing)(product, term, limits, lane) << c * LANES;
            }
            memcpy(passed + ((row + r) * SIEVE_PANEL + part * width * LANES) / 8, &bits, width * LANES / 8);
        }
    }
}

/* For each coded point and each query of a panel, the product is terms[0] * dot(point, query). Store
 * a bit for whether it passes, and the product too if there are `products`. count is a multiple of GP_TILE. */
KERNEL void AT(gp_sieve)(const uint8_t *codes, size_t count, size_t dim, const float *terms,
                         const int8_t *panel, const float *limits, uint8_t *passed, float *products) {
    if (products) AT(sieve)(codes, count, dim, terms, panel, limits, passed, products);
    else AT(sieve)(codes, count, dim, terms, panel, limits, passed, NULL);
}

/* Turn one query's codes into the signed bytes that gp_pair_products reads; return the sum to start from. */
KERNEL int32_t AT(gp_pack_one)(uint8_t *codes, size_t dim) {
    int32_t sum = 0;
    for (size_t i = 0; i < dim; i++) sum += (int8_t)(codes[i] -= AT(code_offset));
    return -AT(code_offset) * sum;
}

/* The dot products of single pairs, each given as row * SIEVE_PANEL + lane. width is a multiple of
 * GP_LINE, and out has room for count rounded up to 4. */
KERNEL void AT(gp_pair_products)(const uint8_t *codes, const uint8_t *queries, const int32_t *starts, size_t width,
                                 const int32_t *pairs, size_t count, int32_t *out) {
    for (size_t i = 0; i < count; i += 4) {
        const uint8_t *point[4], *query[4];
        vi sums[4] = {{0}};
        EACH(r, 4) {
            const uint32_t pair = pairs[i + r < count ? i + r : i];
            point[r] = codes + pair / SIEVE_PANEL * width, query[r] = queries + pair % SIEVE_PANEL * width;
        }
        for (size_t at = 0; at < width; at += BYTES) EACH(r, 4)
            sums[r] = AT(add_bytes)(sums[r], *(const vu *)(point[r] + at), *(const vu *)(query[r] + at));
        AT(store_four_sums)(sums, (uint32_t *)out + i);
    }
    for (size_t i = 0; i < count; i++) out[i] += starts[(uint32_t)pairs[i] % SIEVE_PANEL];
}

KERNEL void AT(gp_compare)(const float *products, size_t count, const float *terms, const float *limits,
                           uint8_t *passed) {
    for (size_t row = 0; row < count; row++) {
        unsigned bits = 0;
        EACH(c, SIEVE_PANEL / LANES)
            bits |= AT(passing)(*(const vf *)(products + row * SIEVE_PANEL + c * LANES), terms + 3 * row, limits, c * LANES) << c * LANES;
        memcpy(passed + row * SIEVE_PANEL / 8, &bits, SIEVE_PANEL / 8);
    }
}

/* Leave the lower of two scores in the first, and let each keep its row. */
INLINE void AT(order_pair)(vf *low, vi *low_row, vf *high, vi *high_row) {
    const vi moved = (*low_row ^ *high_row) & (*high < *low);
    const vf least = AT(smaller)(*low, *high);
    *high = AT(larger)(*low, *high), *low = least, *low_row ^= moved, *high_row ^= moved;
}

/* For each query, `wanted` rows that pass by most, one from a tile at most; -1 where there is none.
 * They are written as (wanted, SIEVE_PANEL). count is a multiple of GP_TILE. */
KERNEL void AT(gp_leaders)(const float *products, size_t count, const float *terms, const float *limits,
                           size_t wanted, int32_t *rows) {
    for (int lane = 0; lane < SIEVE_PANEL; lane += LANES) {
        const vf weight = *(const vf *)(limits + SIEVE_PANEL + lane);
        vf best[GP_MOST_LEADERS];
        vi best_row[GP_MOST_LEADERS];
        for (size_t i = 0; i < wanted; i++) best[i] = (vf){0} + INFINITY, best_row[i] = (vi){0} - 1;
        for (size_t first = 0; first < count; first += GP_TILE) {
            vf score[GP_TILE];
            vi row[GP_TILE];
            EACH(r, GP_TILE) {
                score[r] = weight * terms[3 * (first + r) + 1] - *(const vf *)(products + (first + r) * SIEVE_PANEL + lane);
                row[r] = (vi){0} + (int32_t)(first + r);
                if (r) AT(order_pair)(score, row, score + r, row + r);
            }
            for (size_t i = 0; i < wanted; i++) AT(order_pair)(best + i, best_row + i, score, row);
        }
        for (size_t i = 0; i < wanted; i++) *(vi *)(rows + i * SIEVE_PANEL + lane) = best_row[i];
    }
}
