/* Sums of products and their limits, for a level that adds products of bytes in 16-bit lanes. */
typedef vu AT(sums);
enum { AT(code_offset) = 128, AT(query_limit) = 63 }; /* so that two products with a byte of up to 255 fit 16 bits */
INLINE vu AT(add_products)(vu sums, vu points, vu queries) { return sums + AT(byte_products)(points, queries); }
INLINE vi AT(widen)(vu sums) { return AT(short_products)((vi)sums, (vi)((vs){0} + 1)); }
INLINE vi AT(add_bytes)(vi sums, vu plain, vu sign) { return sums + AT(widen)(AT(byte_products)(plain, sign)); }
INLINE vi AT(add_short_products)(vi sums, vi a, vi b) { return sums + AT(short_products)(a, b); }

/* The sums are widened after each chunk of coordinates. 144 holds a projection of 128 axes whole.
 * Short chunks round more finely, which the crowded distances of high dimensions need. */
INLINE size_t AT(chunk)(size_t dim) { return dim > 1024 ? 64 : dim > 144 ? 144 : dim; }

/* By Cauchy-Schwarz a lane's dot product fits 16 bits, however its partial sums wrap, if the codes
 * that share it are no longer than sqrt(2^15) = 181. Rounding adds up to a half to each of them. */
INLINE float AT(longest_in_lane)(size_t chunk) { return 180.9f - 0.5f * sqrtf(chunk / 2); }
INLINE float AT(fullest_lane)(vf squares) {
    float halves[2] = {0, 0};
    EACH(lane, LANES) halves[lane / 2 % 2] += squares[lane];
    return halves[0] > halves[1] ? halves[0] : halves[1];
}
