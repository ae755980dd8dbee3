/* Builds one level's table from its primitives. What the kernels assume of a level is asserted. */
_Static_assert(BYTES % 16 == 0 && GP_PANEL % LANES == 0, "a panel must be a whole number of vectors");
_Static_assert(GP_GRAIN % BYTES == 0 || BYTES == 2 * GP_GRAIN, "a padded row must end on a whole or a half vector");
enum { SIEVE_PANEL = AT(sieve_vectors) * LANES > GP_PANEL ? AT(sieve_vectors) * LANES : GP_PANEL };
_Static_assert(GP_WIDEST_PANEL % SIEVE_PANEL == 0 && SIEVE_PANEL % (AT(sieve_vectors) * LANES) == 0, "the sieve's tile must fit its panel");
_Static_assert(127LL * AT(query_limit) * GP_MOST_CODED_DIM <= INT32_MAX, "a dot product must fit 32 bits");

/* Whether only half a vector is left of a padded row; then `padded` fills the other half with zeros. */
INLINE int AT(is_half)(size_t bytes_left) { return BYTES - GP_GRAIN > 0 && bytes_left < BYTES; }
INLINE vf AT(padded)(const void *at, size_t bytes_left) {
#ifdef HALF_VECTOR
    if (AT(is_half)(bytes_left)) return HALF_VECTOR(at);
#else
    _Static_assert(BYTES <= +GP_GRAIN, "a level this wide must load half a vector");
#endif
    return *(const vf *)at;
}

INLINE vf AT(abs_float)(vf v) { return (vf)((vi)v & INT32_MAX); }
INLINE vd AT(abs_double)(vd v) { return (vd)((vl)v & INT64_MAX); }

#define DEFINE_SUM(T, V)                                                      \
    INLINE T AT(sum_##T)(V v) {                                               \
        typedef VECTOR(T, 16) narrow;                                         \
        union { V whole; narrow part[BYTES / 16]; } split = {v};              \
        narrow s = split.part[0];                                             \
        EACH(i, BYTES / 16 - 1) s += split.part[i + 1];                       \
        enum { last = 16 / sizeof(T) - 1 };                                   \
        return last == 1 ? s[0] + s[1] : (s[0] + s[1]) + (s[last - 1] + s[last]); \
    }
DEFINE_SUM(float, vf)
DEFINE_SUM(double, vd)

/* A level that extends another shares its sums of floats, so the two give the same bits. */
#undef BASE
#ifdef GP_EXTENDS
#define BASE(name) GP_JOIN(name, GP_EXTENDS)
#else
#define BASE(name) AT(name)
#include "distances.h"
#endif
#include "codes.h"
#include "sieve.h"

static const gp_kernels AT(gp_table) = {
    .name = GP_QUOTE(GP_LEVEL), .runs_here = AT(runs_here),
    .sieve_panel = SIEVE_PANEL, .pack = AT(gp_pack), .panel_bytes = AT(gp_panel_bytes),
    EACH_METRIC(LIST_DISTANCES) EACH_TYPE(LIST_SHIFT, _)
    .project = AT(gp_project), .quantize = AT(gp_quantize), .sieve = AT(gp_sieve),
    .pack_one = AT(gp_pack_one), .pair_products = AT(gp_pair_products),
    .overlap = AT(gp_overlap), .compare = AT(gp_compare), .leaders = AT(gp_leaders),
    .project_shorts = AT(gp_project_shorts), .to_shorts = AT(gp_to_shorts),
    .within = BASE(gp_within), .to_bytes = BASE(gp_to_bytes), .code_distances = AT(gp_code_distances),
};
#undef GP_LEVEL
#undef GP_EXTENDS
#undef GP_TARGET
#undef HALF_VECTOR
