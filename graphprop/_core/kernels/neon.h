/* Any 64-bit ARM processor. */
#include <arm_neon.h>
#define GP_LEVEL neon
#define GP_TARGET
DECLARE_VECTORS(sizeof(int32x4_t));
enum { AT(sieve_vectors) = 2 }; /* as on x86-64: no other tile has been timed */
static int AT(runs_here)(void) { return 1; }
INLINE vi AT(short_products)(vi a, vi b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vi)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#include "portable.h"
#include "short_sums.h"
#include "generic.h"
