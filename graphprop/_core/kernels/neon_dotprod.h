/* 64-bit ARM with the dot-product extension, which multiplies signed bytes by signed bytes. */
#define GP_LEVEL neon_dotprod
#define GP_EXTENDS neon
#ifdef __ARM_FEATURE_DOTPROD /* the compiler may assume it, as on Apple's processors */
#define GP_TARGET
static int AT(runs_here)(void) { return 1; }
#else
#include <sys/auxv.h>
#ifdef __clang__
#define GP_TARGET GP_USING("dotprod")
#else
#define GP_TARGET GP_USING("arch=armv8.2-a+dotprod")
#endif
static int AT(runs_here)(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif
DECLARE_VECTORS(sizeof(int32x4_t));
enum { AT(sieve_vectors) = 4, AT(code_offset) = 0 }; /* 24 of the 32 registers; untimed */
INLINE vi AT(add_products)(vi sums, vu a, vu b) { return (vi)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b); }
INLINE vi AT(add_short_products)(vi sums, vi a, vi b) { return add_short_products_neon(sums, a, b); }
#include "portable.h"
#include "long_sums.h"
#include "generic.h"
