/* AVX-512 with the dot products of VNNI. portable.h explains the primitives. */
#define GP_LEVEL avx512_vnni
#define GP_EXTENDS avx2
#define GP_TARGET GP_USING("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#define HALF_VECTOR(at) (vf)_mm512_inserti64x4(_mm512_setzero_si512(), _mm256_loadu_si256(at), 0)
DECLARE_VECTORS(sizeof(__m512i));
enum { AT(sieve_vectors) = 2, AT(code_offset) = 128 }; /* 12 sums keep both multipliers busy; 24 were no faster */
static int AT(runs_here)(void) {
    return runs_here_avx2() && GP_HAS("avx512bw") && GP_HAS("avx512dq") && GP_HAS("avx512vl") && GP_HAS("avx512vnni");
}
INLINE vi AT(add_products)(vi sums, vu plain, vu sign) { return (vi)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)plain, (__m512i)sign); }
INLINE vi AT(add_short_products)(vi sums, vi a, vi b) { return (vi)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b); }
INLINE unsigned AT(sign_bits)(vf v) { return _mm512_movepi32_mask((__m512i)v); }
INLINE vf AT(larger)(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf AT(smaller)(vf a, vf b) { return _mm512_min_ps(a, b); }
INLINE void AT(store_low_bytes)(vi v, uint8_t *out) { _mm_storeu_si128((void *)out, _mm512_cvtepi32_epi8((__m512i)v)); }
INLINE void AT(store_four_sums)(const vi *v, uint32_t *out) {
    gp_vi_avx2 halves[4];
    EACH(i, 4) halves[i] = (gp_vi_avx2)_mm256_add_epi32(_mm512_castsi512_si256((__m512i)v[i]), _mm512_extracti64x4_epi64((__m512i)v[i], 1));
    store_four_sums_avx2(halves, out);
}
INLINE vu AT(gaps)(vu a, vu b) {
    return (vu)_mm512_min_epu8(_mm512_abs_epi8(_mm512_subs_epi8((__m512i)a, (__m512i)b)), _mm512_set1_epi8(127));
}
#include "long_sums.h"
#include "generic.h"
