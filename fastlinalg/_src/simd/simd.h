/* The vector vocabulary over `real`, for the variant being compiled.
 *
 * FL_REAL_BITS (32 or 64) picks the type and FL_TARGET_* the instruction set. Each header defines
 *
 *   vec, mask                 VEC_LANES reals; one truth value per lane
 *   VEC_REGISTERS             how many vectors fit in registers
 *   vec_splat, vec_load, vec_store            no alignment is needed
 *   vec_load_first, vec_store_first           0 <= count <= VEC_LANES; memory past the count is
 *                                             not touched, and loads as 0
 *   vec_add, _sub, _mul, _div, _sqrt, _abs
 *   vec_muladd, vec_negmuladd                 c + a b and c - a b, fused where the CPU can
 *   vec_min, vec_max                          the result for a NaN is unspecified
 *   vec_lt, _le, _eq, _ne                     as C's operators, NaN included
 *   mask_and, _or, _not, mask_bits            lane i is bit i
 *   vec_select(m, a, b), vec_keep(m, a)       m ? a : b, and m ? a : 0
 *   vec_and, _or, _xor                        on the bits
 *   vec_int_add, _int_sub, vec_shift_left, _shift_right, vec_count_bits
 *                                             each lane as an unsigned integer, bits in and out
 *   vec_transpose                             of VEC_LANES vectors, in place
 */
#ifndef FL_SIMD_H
#define FL_SIMD_H

#include <float.h>
#include <math.h>
#include <string.h>

#include "runtime/cpu.h"

#if FL_REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_TYPE(for_float, for_double) for_float
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_TYPE(for_float, for_double) for_double
#endif

#define REAL_EPSILON BY_TYPE(FLT_EPSILON, DBL_EPSILON)
#define REAL_MIN BY_TYPE(FLT_MIN, DBL_MIN)
#define REAL_MAX BY_TYPE(FLT_MAX, DBL_MAX)
#define REAL_FRACTION_BITS BY_TYPE(23, 52)
#define REAL_EXPONENT_BIAS BY_TYPE(127, 1023)

#if defined(FL_TARGET_AVX512)
#include "simd/avx512.h"
#elif defined(FL_TARGET_AVX2)
#include "simd/avx2.h"
#elif defined(FL_PLAIN_C)
#include "simd/plain.h"
#elif defined(__SSE2__) || defined(_M_X64)
#include "simd/sse2.h"
#elif defined(__aarch64__) || defined(_M_ARM64)
#include "simd/neon.h"
#else
#include "simd/plain.h"
#endif

FL_INLINE vec vec_zero(void) { return vec_splat(0); }
FL_INLINE vec vec_sign_bit(vec a) { return vec_and(a, vec_splat((real)-0.0)); }
FL_INLINE vec vec_neg(vec a) { return vec_xor(a, vec_splat((real)-0.0)); }
FL_INLINE mask vec_isnan(vec a) { return vec_ne(a, a); }
FL_INLINE bool mask_any(mask m) { return mask_bits(m) != 0; }
FL_INLINE bool mask_all(mask m) { return mask_bits(m) == (1u << VEC_LANES) - 1; }

FL_INLINE vec vec_splat_bits(real_bits bits)
{
    real value;
    memcpy(&value, &bits, sizeof value);
    return vec_splat(value);
}

FL_INLINE real vec_first(vec a)
{
    real lanes[VEC_LANES];
    vec_store(lanes, a);
    return lanes[0];
}

/* A load or store of min(count, VEC_LANES) lanes, for the loops whose last vector is short. */
FL_INLINE vec vec_load_upto(const real *from, ptrdiff_t count)
{
    return count >= VEC_LANES ? vec_load(from) : vec_load_first(from, (int)count);
}

FL_INLINE void vec_store_upto(real *to, vec a, ptrdiff_t count)
{
    if (count >= VEC_LANES)
        vec_store(to, a);
    else
        vec_store_first(to, a, (int)count);
}

#endif
