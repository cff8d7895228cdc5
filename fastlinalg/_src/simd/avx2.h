/* The vocabulary of simd.h on AVX2 with FMA. */
#ifndef FL_SIMD_AVX2_H
#define FL_SIMD_AVX2_H

#include <immintrin.h>

#define VEC_LANES BY_TYPE(8, 4)
#define VEC_REGISTERS 16
#define MM(name) _mm256_##name

typedef BY_TYPE(__m256, __m256d) vec;
typedef __m256i ivec;
typedef vec mask;

FL_INLINE ivec as_ints(vec a) { return BY_TYPE(_mm256_castps_si256, _mm256_castpd_si256)(a); }
FL_INLINE vec as_reals(ivec a) { return BY_TYPE(_mm256_castsi256_ps, _mm256_castsi256_pd)(a); }

#include "simd/avx.h"

FL_INLINE mask vec_lt(vec a, vec b) { return MM_REAL(cmp)(a, b, _CMP_LT_OQ); }
FL_INLINE mask vec_le(vec a, vec b) { return MM_REAL(cmp)(a, b, _CMP_LE_OQ); }
FL_INLINE mask vec_eq(vec a, vec b) { return MM_REAL(cmp)(a, b, _CMP_EQ_OQ); }
FL_INLINE mask vec_ne(vec a, vec b) { return MM_REAL(cmp)(a, b, _CMP_NEQ_UQ); }

FL_INLINE mask mask_and(mask a, mask b) { return vec_and(a, b); }
FL_INLINE mask mask_or(mask a, mask b) { return vec_or(a, b); }
FL_INLINE mask mask_not(mask a) { return vec_xor(a, as_reals(_mm256_set1_epi32(-1))); }
FL_INLINE unsigned mask_bits(mask a) { return (unsigned)MM_REAL(movemask)(a); }

FL_INLINE vec vec_keep(mask m, vec a) { return vec_and(m, a); }
FL_INLINE vec vec_select(mask m, vec a, vec b) { return MM_REAL(blendv)(b, a, m); }

FL_INLINE ivec first_lanes(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count * BY_TYPE(1, 2)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

FL_INLINE vec vec_load_first(const real *from, int count)
{
    return MM_REAL(maskload)(from, first_lanes(count));
}

/* In pieces, since a masked store takes dozens of cycles on AMD. */
FL_INLINE void vec_store_first(real *to, vec a, int count)
{
    const int bytes = count * (int)sizeof(real);
    char *next = (char *)to;
    __m128i rest = _mm256_castsi256_si128(as_ints(a));
    if (bytes & 32)
        vec_store(to, a);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i *)next, rest);
        rest = _mm256_extracti128_si256(as_ints(a), 1);
        next += 16;
    }
    if (bytes & 8) {
        _mm_storel_epi64((__m128i *)next, rest);
        rest = _mm_unpackhi_epi64(rest, rest);
        next += 8;
    }
    if (bytes & 4)
        _mm_store_ss((float *)next, _mm_castsi128_ps(rest));
}

FL_INLINE vec vec_count_bits(vec a)
{
    return count_bits_by_table(a, _mm256_broadcastsi128_si256(nibble_counts()));
}

FL_INLINE void vec_transpose(vec v[VEC_LANES])
{
    enum { HALF = VEC_LANES / 2 };
    transpose_squares(v);
    FL_UNROLL_FOR (int i = 0; i < HALF; i++) {
        const vec low = MM_REAL(permute2f128)(v[i], v[i + HALF], 0x20);
        v[i + HALF] = MM_REAL(permute2f128)(v[i], v[i + HALF], 0x31);
        v[i] = low;
    }
}

#endif
