/* x86-64 with AVX2 and FMA; all such processors have F16C too. */
#define GP_LEVEL avx2
#define GP_TARGET GP_USING("avx2,fma,f16c")
enum { AT(sieve_vectors) = 2 }; /* 12 of the 16 registers */
static int AT(runs_here)(void) { return GP_HAS("avx2") && GP_HAS("fma"); }
#include "x86_256.h"
#include "short_sums.h"
#include "generic.h"
