/* SIMD kernels, written once with the vector types of GCC and Clang.
 *
 * The file includes itself once per instruction set. Only simd.pyx defines
 * GP_DEFINE_KERNELS; every other module sees just the table of functions.
 */
#ifndef GP_LEVEL
#ifndef GP_KERNELS_H
#define GP_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { GP_EUCLIDEAN, GP_COSINE, GP_INNER_PRODUCT, GP_MANHATTAN, GP_METRICS };
enum { GP_F32, GP_F64, GP_F16, GP_U8, GP_I8, GP_TYPES };
/* Matrix kernels take GP_TILE rows against a panel of GP_PANEL columns. */
enum { GP_TILE = 6, GP_PANEL = 16, GP_MOST_LEADERS = 64 };
enum { GP_FLOAT_PRODUCTS, GP_SHORT_PRODUCTS, GP_MINIMA };

/* A row is about step * code; error is the length of what rounding changed. */
typedef struct { float step, squared_norm, error; } gp_rounding;

/* Euclidean distances come back squared. Cosine expects a query of unit length. */
typedef double (*gp_exact_fn)(const double *query, const void *row, size_t dim);
/* Slot i's row starts at data + stride * (row_of ? row_of[i] : i). */
typedef struct { const char *data; const int64_t *row_of; ptrdiff_t stride; } gp_rows;
typedef int (*gp_measure_fn)(const double *query, const gp_rows *rows, const int64_t *slots,
                             size_t count, size_t dim, double *out);
typedef float (*gp_fast_fn)(const float *query, const void *row, size_t dim);
typedef float (*gp_shift_fn)(const void *row, double gain, const void *centre, size_t dim,
                             float *out);
typedef void (*gp_project_fn)(const void *rows, size_t count, size_t stride, size_t dim,
                              const void *basis, size_t columns, float *out, size_t out_stride);

typedef struct {
    gp_exact_fn exact[GP_METRICS][GP_TYPES];
    gp_measure_fn measure[GP_METRICS][GP_TYPES];
    gp_fast_fn fast[GP_METRICS][GP_TYPES];
    gp_shift_fn shift[GP_TYPES];
    gp_project_fn project, project_shorts, overlap;
    void (*to_shorts)(const float *, size_t, float, int16_t *);
    gp_rounding (*quantize)(const float *, size_t, size_t, float, uint8_t *);
    void (*sieve)(const uint8_t *, size_t, size_t, size_t, const float *, const int8_t *,
                  const float *, uint16_t *, float *);
    void (*compare)(const float *, size_t, const float *, const float *, uint16_t *);
    void (*leaders)(const float *, size_t, const float *, const float *, size_t, int32_t *);
    uint64_t (*within)(const double *, const double *, size_t, size_t, double, int);
    float (*to_bytes)(const float *, size_t, int8_t *);
    void (*code_distances)(const int8_t *, const int8_t *, size_t, const int32_t *, size_t, uint32_t *);
} gp_kernels;

#endif
#ifdef GP_DEFINE_KERNELS
#undef GP_DEFINE_KERNELS

#define GP_JOIN_(a, b) a##_##b
#define GP_JOIN(a, b) GP_JOIN_(a, b)
#define AT(name) GP_JOIN(name, GP_LEVEL)
#define KERNEL static GP_TARGET
#define INLINE static inline __attribute__((always_inline)) GP_TARGET
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)
#define VECTOR(T, bytes) T __attribute__((vector_size(bytes), aligned(1), may_alias))
#ifdef __x86_64__ /* or GCC reorders a tile's integer sums, and spills them */
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+x"(v))
#else
#define KEEP_IN_REGISTER(v) (void)0
#endif
#define GP_SIZE_OF(type) (type == GP_F64 ? 8 : type == GP_F32 ? 4 : type == GP_F16 ? 2 : 1)
#define LANES (GP_BYTES / 4)
#define vf AT(gp_vf)
#define vd AT(gp_vd)
#define vi AT(gp_vi)
#define vl AT(gp_vl)
#define vs AT(gp_vs)
#define vu AT(gp_vu)

static inline __attribute__((always_inline)) double gp_at(const void *row, size_t i, int type) {
    if (type == GP_F32) return ((const float *)row)[i];
    if (type == GP_F64) return ((const double *)row)[i];
    if (type == GP_U8) return ((const uint8_t *)row)[i];
    if (type == GP_I8) return ((const int8_t *)row)[i];
    uint32_t half = ((const uint16_t *)row)[i];
    union { uint32_t bits; float value; } single = {(half & 0x8000) << 16 | (half & 0x7fff) << 13};
    return (half & 0x7c00) == 0x7c00 ? NAN : single.value * 0x1p112f;
}

#define GP_LEVEL baseline
#define GP_BYTES 16
#define GP_TARGET
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#define GP_LEVEL avx2
#define GP_BYTES 32
#define GP_TARGET __attribute__((target("avx2,fma,f16c")))
#include "kernels.h"
#endif

/* The kernels of the most capable level that this processor runs, if above the baseline. */
static const gp_kernels *gp_wide_kernels(void) {
#ifdef __x86_64__
    /* Every processor with both of these also has F16C. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &gp_table_avx2;
#endif
    return NULL;
}

#ifdef __ARM_NEON
#define GP_BASELINE_NAME "neon"
#else
#define GP_BASELINE_NAME "baseline"
#endif

#endif
#else /* ------------------------------ one level ------------------------------ */

typedef VECTOR(float, GP_BYTES) vf;
typedef VECTOR(double, GP_BYTES) vd;
typedef VECTOR(int32_t, GP_BYTES) vi;
typedef VECTOR(int64_t, GP_BYTES) vl;
typedef VECTOR(int16_t, GP_BYTES) vs;
typedef VECTOR(uint16_t, GP_BYTES) vu;

/* Primitives: the only code that differs between levels. */

INLINE vf AT(floats)(const void *row, size_t i, int type) {
    if (type == GP_F32) return *(const vf *)((const float *)row + i);
#if GP_BYTES == 32
    if (type == GP_F16) return _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)row + i)));
    if (type != GP_F64) {
        __m128i bytes = _mm_loadl_epi64((const void *)((const char *)row + i));
        return _mm256_cvtepi32_ps(type == GP_U8 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepi8_epi32(bytes));
    }
#endif
    vf out = {0};
    EACH(lane, LANES) out[lane] = (float)gp_at(row, i + lane, type);
    return out;
}

INLINE vd AT(doubles)(const void *row, size_t i, int type) {
    if (type == GP_F64) return *(const vd *)((const double *)row + i);
#if GP_BYTES == 32
    if (type == GP_F32) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)row + i));
    if (type == GP_F16) return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const void *)((const uint16_t *)row + i))));
    int32_t word;
    memcpy(&word, (const char *)row + i, 4);
    __m128i bytes = _mm_cvtsi32_si128(word);
    return _mm256_cvtepi32_pd(type == GP_U8 ? _mm_cvtepu8_epi32(bytes) : _mm_cvtepi8_epi32(bytes));
#else
    return (vd){gp_at(row, i, type), gp_at(row, i + 1, type)};
#endif
}

/* Unsigned times signed bytes, adjacent products added. Callers keep each sum within int16. */
INLINE vu AT(byte_products)(vu plain, vu sign) {
#if GP_BYTES == 32
    return (vu)_mm256_maddubs_epi16((__m256i)plain, (__m256i)sign);
#else
    return (plain & 255) * (vu)((vs)(sign << 8) >> 8) + (plain >> 8) * (vu)((vs)sign >> 8);
#endif
}

/* Signed 16-bit products, adjacent ones added. */
INLINE vi AT(short_products)(vi a, vi b) {
#if GP_BYTES == 32
    return (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return __builtin_ia32_pmaddwd128((vs)a, (vs)b);
#else
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

INLINE vi AT(add_halves)(vu pairs) { return AT(short_products)((vi)pairs, (vi){0} + 0x10001); }

INLINE unsigned AT(sign_bits)(vf v) {
#if GP_BYTES == 32
    return _mm256_movemask_ps(v);
#else
    vi bits = ((vi)v >> 31) & (vi){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

INLINE unsigned AT(true_lanes)(vl v) {
#if GP_BYTES == 32
    return _mm256_movemask_pd((__m256d)v);
#else
    return (v[0] & 1) | (v[1] & 2);
#endif
}

INLINE vf AT(larger)(vf a, vf b) {
#if GP_BYTES == 32
    return _mm256_max_ps(a, b);
#else
    vi first = a > b;
    return (vf)((first & (vi)a) | (~first & (vi)b));
#endif
}

INLINE vf AT(smaller)(vf a, vf b) {
#if GP_BYTES == 32
    return _mm256_min_ps(a, b);
#else
    return -AT(larger)(-a, -b);
#endif
}

INLINE void AT(store_low_bytes)(vi v, uint8_t *out) {
#if GP_BYTES == 32
    __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((void *)out, _mm_unpacklo_epi32(_mm256_castsi256_si128(picked), _mm256_extracti128_si256(picked, 1)));
#else
    EACH(lane, LANES) out[lane] = (uint8_t)v[lane];
#endif
}

/* Squared differences of signed bytes, summed in fours. A difference counts as 127 at most. */
INLINE vi AT(squared_gaps)(vu a, vu b) {
#if GP_BYTES == 32
    __m256i gaps = _mm256_abs_epi8(_mm256_subs_epi8((__m256i)a, (__m256i)b));
    gaps = _mm256_min_epu8(gaps, _mm256_set1_epi8(127));
    return AT(add_halves)(AT(byte_products)((vu)gaps, (vu)gaps));
#else
    vs squares = {0};
    EACH(half, 2) {
        vs gaps = ((vs)(a << 8 * half) >> 8) - ((vs)(b << 8 * half) >> 8);
        vu square = (vu)gaps * (vu)gaps, over = (vu)(square > 127 * 127);
        squares += (vs)((square & ~over) | (127 * 127 & over));
    }
    return AT(add_halves)((vu)squares);
#endif
}

INLINE void AT(store_four_sums)(const vi *v, uint32_t *out) {
#if GP_BYTES == 32
    __m256i sums = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)v[0], (__m256i)v[1]), _mm256_hadd_epi32((__m256i)v[2], (__m256i)v[3]));
    _mm_storeu_si128((void *)out, _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1)));
#else
    EACH(i, 4) out[i] = v[i][0] + v[i][1] + v[i][2] + v[i][3];
#endif
}

INLINE vf AT(abs_float)(vf v) { return (vf)((vi)v & INT32_MAX); }
INLINE vd AT(abs_double)(vd v) { return (vd)((vl)v & INT64_MAX); }

#define DEFINE_SUM(T, V)                                                      \
    INLINE T AT(sum_##T)(V v) {                                               \
        typedef VECTOR(T, 16) narrow;                                         \
        union { V whole; narrow part[GP_BYTES / 16]; } split = {v};           \
        narrow s = split.part[0];                                             \
        if (GP_BYTES == 32) s += split.part[GP_BYTES / 16 - 1];               \
        enum { last = 16 / sizeof(T) - 1 };                                   \
        return last == 1 ? s[0] + s[1] : (s[0] + s[1]) + (s[last - 1] + s[last]); \
    }
DEFINE_SUM(float, vf)
DEFINE_SUM(double, vd)

/* Distances from one query to one stored row, summed in T. Meanwhile the row `ahead` is fetched. */

#define ADD_TERM(sum, norm, q, x, ABS)                                        \
    if (metric == GP_EUCLIDEAN) sum += (q - x) * (q - x);                     \
    else if (metric == GP_MANHATTAN) sum += ABS(q - x);                       \
    else sum += q * x;                                                        \
    if (metric == GP_COSINE) norm += x * x;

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
        if (metric == GP_COSINE) return norm == 0 ? 1 : isinf(norm) ? NAN : 1 - sum / sqrt(norm); \
        return metric == GP_INNER_PRODUCT ? -sum : sum;                       \
    }
DEFINE_DISTANCE(float, vf)
DEFINE_DISTANCE(double, vd)

INLINE void AT(measure_each)(const double *query, gp_rows rows, const int64_t *slots, size_t count,
                             size_t dim, double *out, int metric, int type) {
#define ROW(i) (rows.data + rows.stride * (rows.row_of ? rows.row_of[slots[i]] : slots[i]))
    const size_t lead = 1 + 2048 / (dim * GP_SIZE_OF(type) + 64); /* enough to hide memory's latency */
    for (size_t i = 0; i < count; i++) {
        const char *ahead = dim < 16 || i + 1 == count ? NULL : ROW(i + lead < count ? i + lead : count - 1);
        out[i] = AT(distance_double)(query, ROW(i), ahead, dim, metric, type);
    }
#undef ROW
}

/* The finished distances to some rows; returns whether all are finite. */
INLINE int AT(measure)(const double *query, const gp_rows *rows, const int64_t *slots, size_t count,
                       size_t dim, double *out, int metric, int type) {
    if (type <= GP_F64 && dim == 2) AT(measure_each)(query, *rows, slots, count, 2, out, metric, type);
    else if (type <= GP_F64 && dim == 3) AT(measure_each)(query, *rows, slots, count, 3, out, metric, type);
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
    enum { lanes = LANES / 2 };
    uint64_t beyond = 0;
    for (size_t first = 0; first < count; first += 4 * lanes) {
        vd sums[4] = {{0}}, unused = {0};
        for (size_t axis = 0; axis < dim; axis++) EACH(j, 4) {
            const vd q = query[axis] - (vd){0}, x = *(const vd *)(columns + axis * count + first + j * lanes);
            ADD_TERM(sums[j], unused, q, x, AT(abs_double))
        }
        EACH(j, 4) beyond |= (uint64_t)AT(true_lanes)(sums[j] > reach) << (first + j * lanes);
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
    if (type == GP_F64) {
        for (; i < dim; i++) out[i] = (float)(gp_at(row, i, type) * gain - ((const double *)centre)[i]);
    } else {
        for (; i + LANES <= dim; i += LANES)
            *(vf *)(out + i) = AT(floats)(row, i, type) * (float)gain - AT(floats)(centre, i, GP_F32);
        for (; i < dim; i++) out[i] = (float)gp_at(row, i, type) * (float)gain - ((const float *)centre)[i];
    }
    return -AT(distance_float)(out, out, NULL, dim, GP_INNER_PRODUCT, GP_F32);
}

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
            whole[r][c] += AT(short_products)((vi){0} + pair, *(const vi *)axes);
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

#define DEFINE_PROJECT(name, terms)                                           \
    KERNEL void AT(name)(const void *words, size_t count, size_t stride, size_t dim, \
                         const void *panels, size_t columns, float *out, size_t out_stride) { \
        const float *rows = words, *basis = panels;                           \
        size_t tiled = count - count % GP_TILE, r, c;                         \
        for (c = 0; c < columns; c += 2 * LANES) for (r = 0; r < tiled; r += GP_TILE) \
            AT(project_tile)(rows + r * stride, stride, dim, basis + (c - c % GP_PANEL) * dim + c % GP_PANEL, \
                             out + r * out_stride + c, out_stride, GP_TILE, 2, terms); \
        for (r = tiled; r < count; r++) {                                     \
            for (c = 0; c + 8 * LANES <= columns; c += 8 * LANES)             \
                AT(project_tile)(rows + r * stride, 0, dim, basis + c * dim, out + r * out_stride + c, 0, 1, 8, terms); \
            for (; c < columns; c += GP_PANEL)                                \
                AT(project_tile)(rows + r * stride, 0, dim, basis + c * dim, out + r * out_stride + c, 0, 1, GP_PANEL / LANES, terms); \
        }                                                                     \
    }
DEFINE_PROJECT(gp_project, GP_FLOAT_PRODUCTS)
DEFINE_PROJECT(gp_project_shorts, GP_SHORT_PRODUCTS)
DEFINE_PROJECT(gp_overlap, GP_MINIMA)

KERNEL void AT(gp_to_shorts)(const float *row, size_t dim, float gain, int16_t *out) {
    for (size_t i = 0; i < dim; i++) out[i] = (int16_t)(row[i] * gain);
}

/* Round a row (dim a multiple of 8) to bytes 128 +- limit. In each chunk, the coordinates that
 * share a 16-bit lane of the sieve get a length of at most 181, so by Cauchy-Schwarz the
 * lane's dot product fits 16 bits, however its partial sums wrap. */
KERNEL gp_rounding AT(gp_quantize)(const float *row, size_t dim, size_t chunk, float limit, uint8_t *codes) {
    vf peak = {0}, errors = {0}, norms = {0};
    float heaviest = 0, top = 0;
    for (size_t start = 0; start < dim; start += chunk) {
        vf squares = {0};
        for (size_t i = start; i < start + chunk && i < dim; i += LANES) {
            vf x = AT(floats)(row, i, GP_F32);
            squares += x * x;
            peak = AT(larger)(peak, AT(abs_float)(x));
        }
        float halves[2] = {0, 0};
        EACH(lane, LANES) halves[lane / 2 % 2] += squares[lane];
        EACH(half, 2) heaviest = halves[half] > heaviest ? halves[half] : heaviest;
    }
    EACH(lane, LANES) top = peak[lane] > top ? peak[lane] : top;
    float step = sqrtf(heaviest) / (180.9f - 0.5f * sqrtf(chunk / 2));
    step = (top / limit > step ? top / limit : step) + 1e-9f;
    const float inverse = 1 / step, magic = 0x1.8p23f + 128; /* adding it rounds into the low byte */
    for (size_t i = 0; i < dim; i += LANES) {
        vf x = AT(floats)(row, i, GP_F32), shifted = x * inverse + magic, code = shifted - magic;
        vf change = x - code * step;
        errors += change * change;
        norms += code * code;
        AT(store_low_bytes)((vi)shifted, codes + i);
    }
    return (gp_rounding){step, AT(sum_float)(norms) * step * step, sqrtf(AT(sum_float)(errors))};
}

/* A bit for each lane in which product > limits[0] + limits[1] * term[1] + limits[2] * term[2]. */
INLINE unsigned AT(passing)(vf product, const float *term, const float *limits, int lane) {
    vf needed = *(const vf *)(limits + lane) + *(const vf *)(limits + GP_PANEL + lane) * term[1];
    needed += *(const vf *)(limits + 2 * GP_PANEL + lane) * term[2];
    return AT(sign_bits)(needed - product) << lane;
}

/* For each coded row and each query of a panel, the product is terms[0] * dot(row, query). Store
 * it if there are `products`, and otherwise whether it passes.
 * Each chunk of the panel holds the sums to start from, which cancel the rows' offset of 128,
 * and then four coordinates of each query at a time. count is a multiple of GP_TILE. */
INLINE void AT(sieve)(const uint8_t *codes, size_t count, size_t dim, size_t chunk, const float *terms,
                      const int8_t *panel, const float *limits, uint16_t *passed, float *products) {
    for (size_t row = 0; row < count; row += GP_TILE) EACH(part, GP_PANEL / (2 * LANES)) {
        const int8_t *queries = panel + part * 2 * GP_BYTES;
        vi dots[GP_TILE][2];
        size_t i = 0;
        do {
            const size_t start = i, stop = i + chunk < dim ? i + chunk : dim;
            vu sums[GP_TILE][2];
            EACH(r, GP_TILE) EACH(c, 2) sums[r][c] = ((const vu *)queries)[c];
            queries += 4 * GP_PANEL;
            do {
                EACH(r, GP_TILE) {
                    int32_t word;
                    memcpy(&word, codes + (row + r) * dim + i, 4);
                    EACH(c, 2) {
                        sums[r][c] += AT(byte_products)((vu)((vi){0} + word), ((const vu *)queries)[c]);
                        KEEP_IN_REGISTER(sums[r][c]);
                    }
                }
                queries += 4 * GP_PANEL;
            } while ((i += 4) < stop);
            if (start) EACH(r, GP_TILE) EACH(c, 2) dots[r][c] += AT(add_halves)(sums[r][c]);
            else EACH(r, GP_TILE) EACH(c, 2) dots[r][c] = AT(add_halves)(sums[r][c]);
        } while (i < dim);
        EACH(r, GP_TILE) {
            const float *term = terms + 3 * (row + r);
            unsigned bits = 0;
            EACH(c, 2) {
                const int lane = (2 * part + c) * LANES;
                const vf product = __builtin_convertvector(dots[r][c], vf) * term[0];
                if (products) *(vf *)(products + (row + r) * GP_PANEL + lane) = product;
                else bits |= AT(passing)(product, term, limits, lane);
            }
            if (!products) passed[row + r] = part ? passed[row + r] | bits : bits;
        }
    }
}

KERNEL void AT(gp_sieve)(const uint8_t *codes, size_t count, size_t dim, size_t chunk, const float *terms,
                         const int8_t *panel, const float *limits, uint16_t *passed, float *products) {
    if (products) AT(sieve)(codes, count, dim, chunk, terms, panel, limits, NULL, products);
    else AT(sieve)(codes, count, dim, chunk, terms, panel, limits, passed, NULL);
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

/* Round a row (dim a multiple of 8) to signed bytes; return the squared length that is clipped. */
KERNEL float AT(gp_to_bytes)(const float *row, size_t dim, int8_t *code) {
    const vf lowest = (vf){0} - 127;
    vf lost = {0};
    for (size_t i = 0; i < dim; i += LANES) {
        vf x = AT(floats)(row, i, GP_F32), kept = AT(smaller)(AT(larger)(x, lowest), -lowest);
        lost += (x - kept) * (x - kept);
        AT(store_low_bytes)((vi)(kept + 0x1.8p23f), (uint8_t *)code + i);
    }
    return AT(sum_float)(lost);
}

INLINE void AT(code_distances)(const int8_t *query, const int8_t *codes, size_t width,
                               const int32_t *slots, size_t count, uint32_t *out) {
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < width; at += 64) __builtin_prefetch(codes + slots[i] * width + at);
    for (size_t i = 0; i < count; i += 4) {
        const int8_t *rows[4];
        vi sums[4] = {{0}};
        EACH(r, 4) rows[r] = codes + slots[i + r < count ? i + r : i] * width;
        for (size_t at = 0; at < width; at += GP_BYTES)
            EACH(r, 4) sums[r] += AT(squared_gaps)(*(const vu *)(query + at), *(const vu *)(rows[r] + at));
        AT(store_four_sums)(sums, out + i);
    }
}

/* Squared distances from one code to some of a table's. width is a multiple of 32, and out has
 * room for count rounded up to 4. */
KERNEL void AT(gp_code_distances)(const int8_t *query, const int8_t *codes, size_t width,
                                  const int32_t *slots, size_t count, uint32_t *out) {
    if (width == 64) AT(code_distances)(query, codes, 64, slots, count, out);
    else if (width == 128) AT(code_distances)(query, codes, 128, slots, count, out);
    else AT(code_distances)(query, codes, width, slots, count, out);
}

/* One function for each metric and stored type. */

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
    .exact[GP_##M][GP_##T] = AT(gp_exact_##M##_##T), .fast[GP_##M][GP_##T] = AT(gp_fast_##M##_##T), \
    .measure[GP_##M][GP_##T] = AT(gp_measure_##M##_##T),
#define LIST_SHIFT(_, T) .shift[GP_##T] = AT(gp_shift_##T),
EACH_METRIC(DEFINE_DISTANCES)
EACH_TYPE(DEFINE_SHIFT, _)

static const gp_kernels AT(gp_table) = {
    EACH_METRIC(LIST_DISTANCES) EACH_TYPE(LIST_SHIFT, _)
    .project = AT(gp_project), .quantize = AT(gp_quantize), .sieve = AT(gp_sieve),
    .overlap = AT(gp_overlap), .compare = AT(gp_compare), .leaders = AT(gp_leaders),
    .project_shorts = AT(gp_project_shorts), .to_shorts = AT(gp_to_shorts),
    .within = AT(gp_within), .to_bytes = AT(gp_to_bytes), .code_distances = AT(gp_code_distances),
};

#undef GP_LEVEL
#undef GP_BYTES
#undef GP_TARGET
#endif
