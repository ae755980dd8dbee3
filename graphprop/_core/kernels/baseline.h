/* Any processor: 16-byte vectors, which are SSE2 on x86-64. */
#define GP_LEVEL baseline
#define GP_TARGET
DECLARE_VECTORS(16);
enum { AT(sieve_vectors) = 2 }; /* 12 of the 16 registers */
static int AT(runs_here)(void) { return 1; }
#ifdef __SSE2__
INLINE vi AT(short_products)(vi a, vi b) { return __builtin_ia32_pmaddwd128((vs)a, (vs)b); }
#else
INLINE vi AT(short_products)(vi a, vi b) { return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16); }
#endif
#include "portable.h"
#include "short_sums.h"
#include "generic.h"
