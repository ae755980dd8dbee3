/* Compiles the kernels once for each level, with the vector types of GCC and Clang. A level's header
 * names it, gives its width, its tile and its primitives, and ends by including generic.h. */
#include "table.h"

#define GP_JOIN_(a, b) a##_##b
#define GP_JOIN(a, b) GP_JOIN_(a, b)
#define GP_QUOTE_(name) #name
#define GP_QUOTE(name) GP_QUOTE_(name)
#define AT(name) GP_JOIN(name, GP_LEVEL) /* each level has its own copy of such a name */
#define KERNEL static GP_TARGET
#define INLINE static inline __attribute__((always_inline)) GP_TARGET
#define EACH(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)
#define VECTOR(T, bytes) T __attribute__((vector_size(bytes), aligned(1), may_alias))
#define GP_SIZE_OF(type) (type == GP_F64 ? 8 : type == GP_F32 ? 4 : type == GP_F16 ? 2 : 1)
#define BYTES AT(bytes)
#define LANES (BYTES / 4)
#define SIEVE_PANEL AT(sieve_panel)
#define vf AT(gp_vf)
#define vd AT(gp_vd)
#define vi AT(gp_vi)
#define vl AT(gp_vl)
#define vs AT(gp_vs)
#define vu AT(gp_vu)
#define DECLARE_VECTORS(bytes)                                                \
    enum { BYTES = bytes };                                                   \
    typedef VECTOR(float, bytes) vf; typedef VECTOR(int32_t, bytes) vi; typedef VECTOR(int16_t, bytes) vs; \
    typedef VECTOR(double, bytes) vd; typedef VECTOR(int64_t, bytes) vl; typedef VECTOR(uint16_t, bytes) vu
#ifndef GP_USING /* the tests define these to run a level on a processor that lacks it */
#define GP_USING(features) __attribute__((target(features)))
#define GP_HAS(feature) __builtin_cpu_supports(feature) /* which asks the operating system too */
#ifdef __x86_64__
#include <immintrin.h>
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+v"(v)) /* or GCC reorders a tile's integer sums, and spills them */
#else
#define KEEP_IN_REGISTER(v) (void)0
#endif
#endif
enum { GP_FLOAT_PRODUCTS, GP_SHORT_PRODUCTS, GP_MINIMA };

static inline __attribute__((always_inline)) double gp_at(const void *row, size_t i, int type) {
    if (type == GP_F32) return ((const float *)row)[i];
    if (type == GP_F64) return ((const double *)row)[i];
    if (type == GP_U8) return ((const uint8_t *)row)[i];
    if (type == GP_I8) return ((const int8_t *)row)[i];
    uint32_t half = ((const uint16_t *)row)[i];
    union { uint32_t bits; float value; } single = {(half & 0x8000) << 16 | (half & 0x7fff) << 13};
    return (half & 0x7c00) == 0x7c00 ? NAN : single.value * 0x1p112f; /* the exponents' biases differ by 112 */
}

/* The cosine distance to a row whose squares leave the range of the kernels' sums. */
static __attribute__((noinline)) double gp_rescaled_cosine(const void *query, int query_type, const void *row, size_t dim, int type) {
    double squares = 0, product = 0;
    for (size_t i = 0; i < dim; i++) squares += gp_at(row, i, type) * gp_at(row, i, type);
    const double gain = gp_rescaling(squares);
    squares = 0;
    for (size_t i = 0; i < dim; i++) {
        const double x = gp_at(row, i, type) * gain;
        squares += x * x, product += x * gp_at(query, i, query_type);
    }
    return squares == 0 ? 1 : 1 - product / sqrt(squares);
}
static inline int gp_is_zero(const char *row, size_t bytes) { return !row[0] && !memcmp(row, row + 1, bytes - 1); }

/* setup.py defines GP_OLD_COMPILER, as 1 and then as 2, until the compiler and assembler accept what is left. */
#ifdef __aarch64__
#include "neon.h"
#if GP_OLD_COMPILER < 1
#include "neon_dotprod.h"
#endif
#else
#include "baseline.h"
#endif
#ifdef __x86_64__
#include "avx2.h"
#if GP_OLD_COMPILER < 1
#include "avx_vnni.h"
#endif
#if GP_OLD_COMPILER < 2
#include "avx512_vnni.h"
#endif
#endif

static const gp_kernels *const gp_levels[] = { /* slowest first */
#ifdef __aarch64__
    &gp_table_neon,
#if GP_OLD_COMPILER < 1
    &gp_table_neon_dotprod,
#endif
#else
    &gp_table_baseline,
#endif
#ifdef __x86_64__
    &gp_table_avx2,
#if GP_OLD_COMPILER < 1
    &gp_table_avx_vnni,
#endif
#if GP_OLD_COMPILER < 2
    &gp_table_avx512_vnni,
#endif
#endif
};
