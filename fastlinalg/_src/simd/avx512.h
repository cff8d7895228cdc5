/* The vocabulary of simd.h on AVX-512 F, DQ, BW and VL. */
#ifndef FL_SIMD_AVX512_H
#define FL_SIMD_AVX512_H

#include <immintrin.h>

#define VEC_LANES BY_TYPE(16, 8)
#define VEC_REGISTERS 32
#define MM(name) _mm512_##name

typedef BY_TYPE(__m512, __m512d) vec;
typedef __m512i ivec;
typedef BY_TYPE(__mmask16, __mmask8) mask;

FL_INLINE ivec as_ints(vec a) { return BY_TYPE(_mm512_castps_si512, _mm512_castpd_si512)(a); }
FL_INLINE vec as_reals(ivec a) { return BY_TYPE(_mm512_castsi512_ps, _mm512_castsi512_pd)(a); }

#include "simd/avx.h"

#define MM_COMPARE BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define MM_SHUFFLE_QUARTERS BY_TYPE(_mm512_shuffle_f32x4, _mm512_shuffle_f64x2)

FL_INLINE mask vec_lt(vec a, vec b) { return MM_COMPARE(a, b, _CMP_LT_OQ); }
FL_INLINE mask vec_le(vec a, vec b) { return MM_COMPARE(a, b, _CMP_LE_OQ); }
FL_INLINE mask vec_eq(vec a, vec b) { return MM_COMPARE(a, b, _CMP_EQ_OQ); }
FL_INLINE mask vec_ne(vec a, vec b) { return MM_COMPARE(a, b, _CMP_NEQ_UQ); }

FL_INLINE mask mask_and(mask a, mask b) { return (mask)(a & b); }
FL_INLINE mask mask_or(mask a, mask b) { return (mask)(a | b); }
FL_INLINE mask mask_not(mask a) { return (mask)~a; }
FL_INLINE unsigned mask_bits(mask a) { return a; }

FL_INLINE vec vec_keep(mask m, vec a) { return MM_REAL(maskz_mov)(m, a); }
FL_INLINE vec vec_select(mask m, vec a, vec b) { return MM_REAL(mask_blend)(m, b, a); }

FL_INLINE mask first_lanes(int count) { return (mask)((1u << count) - 1); }

FL_INLINE vec vec_load_first(const real *from, int count)
{
    return MM_REAL(maskz_loadu)(first_lanes(count), from);
}

FL_INLINE void vec_store_first(real *to, vec a, int count)
{
    MM_REAL(mask_storeu)(to, first_lanes(count), a);
}

FL_INLINE vec vec_count_bits(vec a)
{
    return count_bits_by_table(a, _mm512_broadcast_i32x4(nibble_counts()));
}

FL_INLINE void vec_transpose(vec v[VEC_LANES])
{
    enum { Q = VEC_LANES / 4, EVEN = 0x88, ODD = 0xdd };
    transpose_squares(v);
    FL_UNROLL_FOR (int i = 0; i < Q; i++) {
        const vec a = MM_SHUFFLE_QUARTERS(v[i], v[i + Q], EVEN);
        const vec b = MM_SHUFFLE_QUARTERS(v[i + 2 * Q], v[i + 3 * Q], EVEN);
        const vec c = MM_SHUFFLE_QUARTERS(v[i], v[i + Q], ODD);
        const vec d = MM_SHUFFLE_QUARTERS(v[i + 2 * Q], v[i + 3 * Q], ODD);
        v[i] = MM_SHUFFLE_QUARTERS(a, b, EVEN);
        v[i + Q] = MM_SHUFFLE_QUARTERS(c, d, EVEN);
        v[i + 2 * Q] = MM_SHUFFLE_QUARTERS(a, b, ODD);
        v[i + 3 * Q] = MM_SHUFFLE_QUARTERS(c, d, ODD);
    }
}

#endif
