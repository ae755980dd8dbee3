/* The primitives of portable.h, in the instructions of AVX2. */
DECLARE_VECTORS(sizeof(__m256i));
INLINE vf AT(floats)(const void *row, size_t i, int type) {
    if (type == GP_F32) return *(const vf *)((const float *)row + i);
    if (type == GP_F16) return _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)row + i)));
    if (type == GP_F64) return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)row + i + 4)),
                                               _mm256_cvtpd_ps(_mm256_loadu_pd((const double *)row + i)));
    __m128i bytes = _mm_loadl_epi64((const void *)((const char *)row + i));
    return _mm256_cvtepi32_ps(type == GP_U8 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepi8_epi32(bytes));
}
INLINE vd AT(doubles)(const void *row, size_t i, int type) {
    if (type == GP_F64) return *(const vd *)((const double *)row + i);
    if (type == GP_F32) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)row + i));
    if (type == GP_F16) return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const void *)((const uint16_t *)row + i))));
    int32_t word;
    memcpy(&word, (const char *)row + i, 4);
    __m128i bytes = _mm_cvtsi32_si128(word);
    return _mm256_cvtepi32_pd(type == GP_U8 ? _mm_cvtepu8_epi32(bytes) : _mm_cvtepi8_epi32(bytes));
}
INLINE vi AT(short_products)(vi a, vi b) { return (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
INLINE vu AT(byte_products)(vu plain, vu sign) { return (vu)_mm256_maddubs_epi16((__m256i)plain, (__m256i)sign); }
INLINE unsigned AT(sign_bits)(vf v) { return _mm256_movemask_ps(v); }
INLINE unsigned AT(true_lanes)(vl v) { return _mm256_movemask_pd((__m256d)v); }
INLINE vf AT(larger)(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf AT(smaller)(vf a, vf b) { return _mm256_min_ps(a, b); }
INLINE void AT(store_low_bytes)(vi v, uint8_t *out) {
    __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((void *)out, _mm_unpacklo_epi32(_mm256_castsi256_si128(picked), _mm256_extracti128_si256(picked, 1)));
}
INLINE void AT(store_four_sums)(const vi *v, uint32_t *out) {
    __m256i sums = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)v[0], (__m256i)v[1]), _mm256_hadd_epi32((__m256i)v[2], (__m256i)v[3]));
    _mm_storeu_si128((void *)out, _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1)));
}
INLINE vu AT(gaps)(vu a, vu b) {
    return (vu)_mm256_min_epu8(_mm256_abs_epi8(_mm256_subs_epi8((__m256i)a, (__m256i)b)), _mm256_set1_epi8(127));
}
