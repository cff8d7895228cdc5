/* A quicker sign than that of composite.h, where VEC_HAS_TWICE_SIGN.
 *
 *   vec_twice_sign(a)    -2, 0 or 2; the result for a NaN or a negative zero is unspecified
 */
#ifndef FL_SIMD_SIGN_H
#define FL_SIMD_SIGN_H

#include "simd/composite.h"

#ifdef FL_TARGET_AVX2

#define VEC_HAS_TWICE_SIGN true

/* As integers of 32 bits, the top of -2.0 is the negative of the top of 2.0. A double is scaled
 * first, so that its top is 0 only if all of it is. */
FL_INLINE vec vec_twice_sign(vec a)
{
    const vec top = BY_TYPE(a, vec_mul(a, vec_splat(0x1p32)));
    return as_reals(_mm256_sign_epi32(as_ints(vec_splat(2)), as_ints(top)));
}

#else

#define VEC_HAS_TWICE_SIGN false

FL_INLINE vec vec_twice_sign(vec a) { return vec_mul(vec_sign(a), vec_splat(2)); }

#endif

#endif
