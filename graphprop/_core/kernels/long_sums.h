/* Sums of products, for a level whose add_products adds four products of bytes into each 32-bit lane.
 * No sum can overflow, so a row is one chunk, and codes use their whole range. */
typedef vi AT(sums);
enum { AT(query_limit) = 127 };
INLINE vi AT(widen)(vi sums) { return sums; }
INLINE vi AT(add_bytes)(vi sums, vu plain, vu sign) { return AT(add_products)(sums, plain, sign); }
INLINE size_t AT(chunk)(size_t dim) { return dim; }
INLINE float AT(longest_in_lane)(size_t chunk) { return 1; }
INLINE float AT(fullest_lane)(vf squares) { return 0; }
