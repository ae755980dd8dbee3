/* Distances from a query to stored points, for each metric and stored type, and the other kernels
 * whose rounding depends on the width of a vector. */
#define ADD_TERM(sum, norm, q, x, ABS)                                        \
    if (metric == GP_EUCLIDEAN) sum += (q - x) * (q - x);                     \
    else if (metric == GP_MANHATTAN) sum += ABS(q - x);                       \
    else sum += q * x;                                                        \
    if (metric == GP_COSINE) norm += x * x;

/* Four sums in T hide the latency of adding. Meanwhile the row `ahead` is fetched, 64 bytes a line. */
#define DEFINE_DISTANCE(T, V)                                                 \
    INLINE T AT(distance_##T)(const T *query, const void *row, const char *ahead, size_t dim, \
                              int metric, int type) {                         \
        enum { lanes = sizeof(V) / sizeof(T) };                               \
        V sums[4] = {{0}}, norms[4] = {{0}};                                  \
        size_t i = 0;                                                         \
        for (; i + 4 * lanes <= dim; i += 4 * lanes) EACH(j, 4) {             \
            if (ahead && j * lanes * GP_SIZE_OF(type) % 64 == 0) __builtin_prefetch(ahead + (i + j * lanes) * GP_SIZE_OF(type)); \
            V q = *(const V *)(query + i + j * lanes), x = AT(T##s)(row, i + j * lanes, type); \
            ADD_TERM(sums[j], norms[j], q, x, AT(abs_##T))                    \
        }                                                                     \
        for (; i + lanes <= dim; i += lanes) {                                \
            V q = *(const V *)(query + i), x = AT(T##s)(row, i, type);        \
            ADD_TERM(sums[0], norms[0], q, x, AT(abs_##T))                    \
        }                                                                     \
        T sum = AT(sum_##T)((sums[0] + sums[1]) + (sums[2] + sums[3]));       \
        T norm = AT(sum_##T)((norms[0] + norms[1]) + (norms[2] + norms[3]));  \
        for (; i < dim; i++) {                                                \
            T q = query[i], x = (T)gp_at(row, i, type);                       \
            ADD_TERM(sum, norm, q, x, (T)fabs)                                \
        }                                                                     \
        if (metric == GP_COSINE) {                                            \
            if (norm >= (sizeof(T) == 4 ? 0x1p-90 : 0x1p-900) && norm < INFINITY) return 1 - sum / sqrt(norm); \
            if (gp_is_zero(row, dim * GP_SIZE_OF(type))) return 1;            \
            return gp_rescaled_cosine(query, sizeof(T) == 4 ? GP_F32 : GP_F64, row, dim, type); \
        }                                                                     \
        return metric == GP_INNER_PRODUCT ? -sum : sum;                       \
    }
DEFINE_DISTANCE(float, vf)
DEFINE_DISTANCE(double, vd)

INLINE void AT(measure_each)(const double *query, gp_rows rows, const int64_t *slots, size_t count,
                             size_t dim, double *out, int metric, int type) {
    const size_t lead = 1 + 2048 / (dim * GP_SIZE_OF(type) + 64); /* 2 kB hide memory's latency */
    for (size_t i = 0; i < count; i++) {
        const char *ahead = dim < 16 || i + 1 == count ? NULL : gp_row(rows, slots[i + lead < count ? i + lead : count - 1]);
        out[i] = AT(distance_double)(query, gp_row(rows, slots[i]), ahead, dim, metric, type);
    }
}

/* The finished distances to some rows; returns whether all are finite. */
INLINE int AT(measure)(const double *query, const gp_rows *rows, const int64_t *slots, size_t count,
                       size_t dim, double *out, int metric, int type) {
    if (type <= GP_F64 && dim == 2) AT(measure_each)(query, *rows, slots, count, 2, out, metric, type); /* maps */
    else if (type <= GP_F64 && dim == 3) AT(measure_each)(query, *rows, slots, count, 3, out, metric, type); /* point clouds */
    else AT(measure_each)(query, *rows, slots, count, dim, out, metric, type);
    uint64_t carries = 0; /* adding to the largest exponent carries into the sign */
    for (size_t i = 0; i < count; i++) {
        union { double value; uint64_t bits; } number = {fabs(out[i])};
        carries |= number.bits + (1ULL << 52);
    }
    if (metric == GP_EUCLIDEAN) for (size_t i = 0; i < count; i++) out[i] = sqrt(out[i]);
    if (metric == GP_COSINE) for (size_t i = 0; i < count; i++) out[i] = out[i] < 0 ? 0 : out[i];
    return !(carries >> 63);
}

INLINE uint64_t AT(within)(const double *query, const double *columns, size_t count, size_t dim,
                           double reach, int metric) {
    enum { lanes = LANES / 2, vectors = 4 * lanes > GP_PANEL ? GP_PANEL / lanes : 4 };
    uint64_t beyond = 0;
    for (size_t first = 0; first < count; first += vectors * lanes) {
        vd sums[vectors] = {{0}}, unused = {0};
        for (size_t axis = 0; axis < dim; axis++) EACH(j, vectors) {
            const vd q = query[axis] - (vd){0}, x = *(const vd *)(columns + axis * count + first + j * lanes);
            ADD_TERM(sums[j], unused, q, x, AT(abs_double))
        }
        EACH(j, vectors) beyond |= (uint64_t)AT(true_lanes)(sums[j] > reach) << (first + j * lanes);
    }
    return ~beyond & ~0ULL >> (64 - count);
}

/* A bit for each of up to 64 points, stored as (dim, count), whose Manhattan or squared Euclidean
 * distance is not beyond the reach. It reads up to GP_PANEL values past the end. */
KERNEL uint64_t AT(gp_within)(const double *query, const double *columns, size_t count, size_t dim,
                              double reach, int metric) {
    return metric == GP_MANHATTAN ? AT(within)(query, columns, count, dim, reach, GP_MANHATTAN)
                                  : AT(within)(query, columns, count, dim, reach, GP_EUCLIDEAN);
}

/* out = row * gain - centre; returns its squared length. centre is double for GP_F64, else float. */
INLINE float AT(shift)(const void *row, double gain, const void *centre, size_t dim, float *out, int type) {
    size_t i = 0;
    if (type == GP_F64) for (; i < dim; i++) out[i] = (float)(gp_at(row, i, type) * gain - ((const double *)centre)[i]);
    for (; i + LANES <= dim; i += LANES)
        *(vf *)(out + i) = AT(floats)(row, i, type) * (float)gain - AT(floats)(centre, i, GP_F32);
    for (; i < dim; i++) out[i] = (float)gp_at(row, i, type) * (float)gain - ((const float *)centre)[i];
    return -AT(distance_float)(out, out, NULL, dim, GP_INNER_PRODUCT, GP_F32);
}

/* Round a row (dim a multiple of GP_GRAIN) to signed bytes; return the squared length that is clipped. */
KERNEL float AT(gp_to_bytes)(const float *row, size_t dim, int8_t *code) {
    const vf lowest = (vf){0} - 127;
    vf lost = {0};
    for (size_t i = 0; i < dim; i += LANES) {
        vf x = AT(floats)(row, i, GP_F32), kept = AT(smaller)(AT(larger)(x, lowest), -lowest);
        lost += (x - kept) * (x - kept);
        AT(store_low_bytes)((vi)(kept + 0x1.8p23f), (uint8_t *)code + i); /* the sum rounds into the low byte */
    }
    return AT(sum_float)(lost);
}

#define EACH_TYPE(F, arg) F(arg, F32) F(arg, F64) F(arg, F16) F(arg, U8) F(arg, I8)
#define EACH_METRIC(F) EACH_TYPE(F, EUCLIDEAN) EACH_TYPE(F, COSINE) EACH_TYPE(F, INNER_PRODUCT) EACH_TYPE(F, MANHATTAN)
#define DEFINE_DISTANCES(M, T)                                                \
    KERNEL double AT(gp_exact_##M##_##T)(const double *q, const void *x, size_t dim) { \
        return AT(distance_double)(q, x, NULL, dim, GP_##M, GP_##T);          \
    }                                                                         \
    KERNEL int AT(gp_measure_##M##_##T)(const double *q, const gp_rows *rows, const int64_t *slots, \
                                        size_t count, size_t dim, double *out) { \
        return AT(measure)(q, rows, slots, count, dim, out, GP_##M, GP_##T);  \
    }                                                                         \
    KERNEL float AT(gp_fast_##M##_##T)(const float *q, const void *x, size_t dim) { \
        return AT(distance_float)(q, x, NULL, dim, GP_##M, GP_##T);           \
    }
#define DEFINE_SHIFT(_, T)                                                    \
    KERNEL float AT(gp_shift_##T)(const void *x, double gain, const void *centre, size_t dim, float *out) { \
        return AT(shift)(x, gain, centre, dim, out, GP_##T);                  \
    }
#define LIST_DISTANCES(M, T) \
    .exact[GP_##M][GP_##T] = BASE(gp_exact_##M##_##T), .fast[GP_##M][GP_##T] = BASE(gp_fast_##M##_##T), \
    .measure[GP_##M][GP_##T] = BASE(gp_measure_##M##_##T),
#define LIST_SHIFT(_, T) .shift[GP_##T] = BASE(gp_shift_##T),
EACH_METRIC(DEFINE_DISTANCES)
EACH_TYPE(DEFINE_SHIFT, _)
