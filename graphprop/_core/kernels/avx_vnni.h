/* AVX2 with the dot products of AVX-VNNI. */
#include <cpuid.h>
#define GP_LEVEL avx_vnni
#define GP_EXTENDS avx2
#define GP_TARGET GP_USING("avx2,fma,f16c,avxvnni")
enum { AT(sieve_vectors) = 2, AT(code_offset) = 128 }; /* 12 of the 16 registers */
static int AT(runs_here)(void) { /* Clang knew the instructions long before GP_HAS did */
    unsigned features, unused;
    return runs_here_avx2() && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & bit_AVXVNNI;
}
#include "x86_256.h"
INLINE vi AT(add_products)(vi sums, vu plain, vu sign) { return (vi)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)plain, (__m256i)sign); }
INLINE vi AT(add_short_products)(vi sums, vi a, vi b) { return (vi)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b); }
#include "long_sums.h"
#include "generic.h"
