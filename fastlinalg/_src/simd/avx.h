/* What AVX2 and AVX-512 share beyond x86.h. */
#ifndef FL_SIMD_AVX_H
#define FL_SIMD_AVX_H

#include "simd/x86.h"

FL_INLINE vec vec_muladd(vec a, vec b, vec c) { return MM_REAL(fmadd)(a, b, c); }
FL_INLINE vec vec_negmuladd(vec a, vec b, vec c) { return MM_REAL(fnmadd)(a, b, c); }

/* Looks each half of each byte up in `table`, which has the bit counts of 0 to 15. */
FL_INLINE vec count_bits_by_table(vec a, ivec table)
{
    const vec nibble = as_reals(MM(set1_epi8)(0x0f));
    const ivec low = as_ints(vec_and(a, nibble));
    const ivec high = as_ints(vec_and(vec_shift_right(a, 4), nibble));
    const ivec bytes = MM(add_epi8)(MM(shuffle_epi8)(table, low), MM(shuffle_epi8)(table, high));
#if FL_REAL_BITS == 32
    return as_reals(MM(madd_epi16)(MM(maddubs_epi16)(bytes, MM(set1_epi8)(1)), MM(set1_epi16)(1)));
#else
    return as_reals(MM(sad_epu8)(bytes, MM(set1_epi8)(0)));
#endif
}

FL_INLINE __m128i nibble_counts(void)
{
    return _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
}

/* The first half of a transposition: that of every square of 128 bits a side. */
FL_INLINE void transpose_squares(vec v[VEC_LANES])
{
#if FL_REAL_BITS == 32
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i += 4) {
        const vec a = MM(unpacklo_ps)(v[i], v[i + 1]), b = MM(unpacklo_ps)(v[i + 2], v[i + 3]);
        const vec c = MM(unpackhi_ps)(v[i], v[i + 1]), d = MM(unpackhi_ps)(v[i + 2], v[i + 3]);
        v[i] = MM(shuffle_ps)(a, b, 0x44);
        v[i + 1] = MM(shuffle_ps)(a, b, 0xee);
        v[i + 2] = MM(shuffle_ps)(c, d, 0x44);
        v[i + 3] = MM(shuffle_ps)(c, d, 0xee);
    }
#else
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i += 2) {
        const vec low = MM(unpacklo_pd)(v[i], v[i + 1]);
        v[i + 1] = MM(unpackhi_pd)(v[i], v[i + 1]);
        v[i] = low;
    }
#endif
}

#endif
