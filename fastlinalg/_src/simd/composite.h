/* Combinations of the vocabulary in simd.h for which some instruction sets have a quicker form. */
#ifndef FL_SIMD_COMPOSITE_H
#define FL_SIMD_COMPOSITE_H

#include "simd/simd.h"

/* a + b and a - b, exactly, but on the multiplier: where adders are separate (AMD), this relieves
 * a loop that has other work for them. */
#ifdef FL_SIMD_AVX_H
FL_INLINE vec vec_add_fused(vec a, vec b) { return vec_muladd(b, vec_splat(1), a); }
FL_INLINE vec vec_sub_fused(vec a, vec b) { return vec_negmuladd(b, vec_splat(1), a); }
#else
FL_INLINE vec vec_add_fused(vec a, vec b) { return vec_add(a, b); }
FL_INLINE vec vec_sub_fused(vec a, vec b) { return vec_sub(a, b); }
#endif

/* vec_add_where(m, a, b)    m ? a + b : a
 * vec_max_abs(a, b)         max(a, |b|) for a >= 0, or with VEC_HAS_MAX_ABS, in one instruction,
 *                           max(|a|, |b|); the result for a NaN is unspecified
 * vec_max_or_nan(a, b)      max(a, b) for a, b >= 0, and NaN if either is
 * vec_inverse_sqrt(a)       within two units in the last place, for a normal a > 0
 * vec_sign(a)               -1 or 1, or a itself if that is 0 or NaN */
#ifdef FL_TARGET_AVX512

#define VEC_HAS_MAX_ABS true

FL_INLINE vec vec_add_where(mask m, vec a, vec b) { return MM_REAL(mask_add)(a, m, a, b); }

FL_INLINE vec vec_max_abs(vec a, vec b)
{
    enum { LARGER_MAGNITUDE = 3, CLEAR_SIGN = 8 };
    return MM_REAL(range)(a, b, LARGER_MAGNITUDE | CLEAR_SIGN);
}

/* As an unsigned integer, any NaN is above infinity. */
FL_INLINE vec vec_max_or_nan(vec a, vec b)
{
    return as_reals(BY_TYPE(_mm512_max_epu32, _mm512_max_epu64)(as_ints(a), as_ints(b)));
}

/* Each of Newton's steps doubles the 14 bits of the estimate. */
FL_INLINE vec vec_inverse_sqrt(vec a)
{
    const vec half = vec_splat(0.5f), half_a = vec_mul(a, half);
    vec y = MM_REAL(rsqrt14)(a);
    FL_UNROLL_FOR (int round = 0; round < BY_TYPE(1, 2); round++)
        y = vec_muladd(y, vec_negmuladd(vec_mul(half_a, y), y, half), y);
    return y;
}

FL_INLINE vec vec_sign(vec a)
{
    /* From the top, a digit each for positive, negative, inf, -inf, 1, 0 and the two NaNs:
     * A gives 1, 9 gives -1, and 0 leaves the value. */
    return MM_REAL(fixupimm)(a, a, as_ints(vec_splat_bits(0xa9a9a000)), 0);
}

#else

#define VEC_HAS_MAX_ABS false

FL_INLINE vec vec_add_where(mask m, vec a, vec b) { return vec_add(a, vec_keep(m, b)); }
FL_INLINE vec vec_max_abs(vec a, vec b) { return vec_max(a, vec_abs(b)); }
FL_INLINE vec vec_inverse_sqrt(vec a) { return vec_div(vec_splat(1), vec_sqrt(a)); }

FL_INLINE vec vec_max_or_nan(vec a, vec b)
{
    return vec_or(vec_max(a, b), vec_keep(vec_isnan(vec_add(a, b)), vec_splat((real)NAN)));
}

FL_INLINE vec vec_sign(vec a)
{
    const vec size = vec_abs(a);
    /* Flips the bits in which the magnitude differs from 1. */
    return vec_xor(a, vec_keep(vec_lt(vec_zero(), size), vec_xor(size, vec_splat(1))));
}

#endif

#endif
