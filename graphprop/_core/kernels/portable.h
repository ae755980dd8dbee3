/* The primitives for any width, in plain vector code. The level first defines short_products: the
 * products of signed 16-bit lanes, with adjacent ones added. */
INLINE vf AT(floats)(const void *row, size_t i, int type) {
    if (type == GP_F32) return *(const vf *)((const float *)row + i);
    vf out = {0};
    EACH(lane, LANES) out[lane] = (float)gp_at(row, i + lane, type);
    return out;
}
INLINE vd AT(doubles)(const void *row, size_t i, int type) {
    if (type == GP_F64) return *(const vd *)((const double *)row + i);
    vd out = {0};
    EACH(lane, LANES / 2) out[lane] = gp_at(row, i + lane, type);
    return out;
}
INLINE uint32_t AT(sum_lanes)(vi v) { uint32_t sum = 0; EACH(lane, LANES) sum += v[lane]; return sum; }
INLINE unsigned AT(sign_bits)(vf v) {
    vi bit = {0};
    EACH(lane, LANES) bit[lane] = 1 << lane;
    return AT(sum_lanes)(((vi)v >> 31) & bit);
}
INLINE unsigned AT(true_lanes)(vl v) { unsigned bits = 0; EACH(lane, LANES / 2) bits |= v[lane] & 1 << lane; return bits; }
INLINE vf AT(larger)(vf a, vf b) { vi first = a > b; return (vf)((first & (vi)a) | (~first & (vi)b)); }
INLINE vf AT(smaller)(vf a, vf b) { return -AT(larger)(-a, -b); }
INLINE void AT(store_low_bytes)(vi v, uint8_t *out) { EACH(lane, LANES) out[lane] = (uint8_t)v[lane]; }
INLINE void AT(store_four_sums)(const vi *v, uint32_t *out) { EACH(i, 4) out[i] = AT(sum_lanes)(v[i]); }

/* Unsigned times signed bytes, adjacent products added. Callers keep each sum within int16. */
INLINE vu AT(byte_products)(vu plain, vu sign) {
    return (plain & 255) * (vu)((vs)(sign << 8) >> 8) + (plain >> 8) * (vu)((vs)sign >> 8);
}
/* How far apart signed bytes are, up to 127. */
INLINE vu AT(gaps)(vu a, vu b) {
    typedef VECTOR(int8_t, BYTES) signed_bytes;
    typedef VECTOR(uint8_t, BYTES) bytes;
    const bytes below = (bytes)((signed_bytes)a < (signed_bytes)b), gaps = (((bytes)a - (bytes)b) ^ below) - below;
    return (vu)((gaps | (bytes)((signed_bytes)gaps < 0)) & 127);
}
