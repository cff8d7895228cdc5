/* The vocabulary of simd.h on SSE2, which every x86-64 CPU has. */
#ifndef FL_SIMD_SSE2_H
#define FL_SIMD_SSE2_H

#include <emmintrin.h>

#define VEC_LANES BY_TYPE(4, 2)
#define VEC_REGISTERS 16
#define MM(name) _mm_##name

typedef BY_TYPE(__m128, __m128d) vec;
typedef __m128i ivec;
typedef vec mask;

FL_INLINE ivec as_ints(vec a) { return BY_TYPE(_mm_castps_si128, _mm_castpd_si128)(a); }
FL_INLINE vec as_reals(ivec a) { return BY_TYPE(_mm_castsi128_ps, _mm_castsi128_pd)(a); }

#include "simd/x86.h"

FL_INLINE vec vec_muladd(vec a, vec b, vec c) { return vec_add(c, vec_mul(a, b)); }
FL_INLINE vec vec_negmuladd(vec a, vec b, vec c) { return vec_sub(c, vec_mul(a, b)); }

FL_INLINE mask vec_lt(vec a, vec b) { return MM_REAL(cmplt)(a, b); }
FL_INLINE mask vec_le(vec a, vec b) { return MM_REAL(cmple)(a, b); }
FL_INLINE mask vec_eq(vec a, vec b) { return MM_REAL(cmpeq)(a, b); }
FL_INLINE mask vec_ne(vec a, vec b) { return MM_REAL(cmpneq)(a, b); }

FL_INLINE mask mask_and(mask a, mask b) { return vec_and(a, b); }
FL_INLINE mask mask_or(mask a, mask b) { return vec_or(a, b); }
FL_INLINE mask mask_not(mask a) { return vec_xor(a, as_reals(_mm_set1_epi32(-1))); }
FL_INLINE unsigned mask_bits(mask a) { return (unsigned)MM_REAL(movemask)(a); }

FL_INLINE vec vec_keep(mask m, vec a) { return vec_and(m, a); }
FL_INLINE vec vec_select(mask m, vec a, vec b)
{
    return vec_or(vec_and(m, a), MM_REAL(andnot)(m, b));
}

FL_INLINE vec vec_load_first(const real *from, int count)
{
#if FL_REAL_BITS == 32
    return _mm_setr_ps(count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                       count > 3 ? from[3] : 0);
#else
    return _mm_setr_pd(count > 0 ? from[0] : 0, count > 1 ? from[1] : 0);
#endif
}

FL_INLINE void vec_store_first(real *to, vec a, int count)
{
    real lanes[VEC_LANES];
    vec_store(lanes, a);
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
        if (i < count)
            to[i] = lanes[i];
}

FL_INLINE vec vec_count_bits(vec a)
{
    const ivec ones = _mm_set1_epi8(0x55), twos = _mm_set1_epi8(0x33), zero = _mm_setzero_si128();
    ivec n = as_ints(a);
    n = _mm_sub_epi8(n, _mm_and_si128(_mm_srli_epi16(n, 1), ones));
    n = _mm_add_epi8(_mm_and_si128(n, twos), _mm_and_si128(_mm_srli_epi16(n, 2), twos));
    n = _mm_and_si128(_mm_add_epi8(n, _mm_srli_epi16(n, 4)), _mm_set1_epi8(0x0f));
#if FL_REAL_BITS == 32
    return as_reals(_mm_packs_epi32(_mm_sad_epu8(_mm_unpacklo_epi32(n, zero), zero),
                                    _mm_sad_epu8(_mm_unpackhi_epi32(n, zero), zero)));
#else
    return as_reals(_mm_sad_epu8(n, zero));
#endif
}

FL_INLINE void vec_transpose(vec v[VEC_LANES])
{
#if FL_REAL_BITS == 32
    _MM_TRANSPOSE4_PS(v[0], v[1], v[2], v[3]);
#else
    const vec low = _mm_unpacklo_pd(v[0], v[1]);
    v[1] = _mm_unpackhi_pd(v[0], v[1]);
    v[0] = low;
#endif
}

#endif
