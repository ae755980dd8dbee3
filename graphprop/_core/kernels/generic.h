/* Builds one level's table from its primitives. What the kernels assume of a level is asserted. */
_Static_assert(BYTES % 16 == 0 && GP_PANEL % LANES == 0, "a panel must be a whole number of vectors");
_Static_assert(GP_GRAIN % BYTES == 0 || BYTES == 2 * GP_GRAIN, "a padded row must end on a whole or a half vector");
_Static_assert(GP_PANEL % (AT(sieve_vectors) * LANES) == 0, "a panel must be a whole number of the sieve's tiles");
_Static_assert(AT(sieve_rows) % GP_TILE == 0, "the sieve's tile must be a multiple of GP_TILE rows");
_Static_assert(127LL * AT(query_limit) * GP_MOST_CODED_DIM <= INT32_MAX, "a dot product must fit 32 bits");
#ifndef KEEP_IN_REGISTER /* without it, GCC on x86 reorders a tile's integer sums, and spills them */
#define KEEP_IN_REGISTER(v) (void)0
#endif

/* Whether only half a vector is left of a padded row; then `padded` fills the other half with zeros. */
INLINE int AT(is_half)(size_t bytes_left) { return BYTES - GP_GRAIN > 0 && bytes_left < BYTES; }
INLINE vf AT(padded)(const void *at, size_t bytes_left) {
    vf half = {0};
    if (!AT(is_half)(bytes_left)) return *(const vf *)at;
    memcpy(&half, at, BYTES / 2);
    return half;
}

#include "distances.h"
#include "codes.h"
#include "sieve.h"

static const gp_kernels AT(gp_table) = {
    .name = GP_QUOTE(GP_LEVEL), .runs_here = AT(runs_here), .pack = AT(gp_pack), .panel_bytes = AT(gp_panel_bytes),
    EACH_METRIC(LIST_DISTANCES) EACH_TYPE(LIST_SHIFT, _)
    .project = AT(gp_project), .quantize = AT(gp_quantize), .sieve = AT(gp_sieve),
    .overlap = AT(gp_overlap), .compare = AT(gp_compare), .leaders = AT(gp_leaders),
    .project_shorts = AT(gp_project_shorts), .to_shorts = AT(gp_to_shorts),
    .within = AT(gp_within), .to_bytes = AT(gp_to_bytes), .code_distances = AT(gp_code_distances),
};
#undef GP_LEVEL
#undef KEEP_IN_REGISTER
#undef GP_TARGET
