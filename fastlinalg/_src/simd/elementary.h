/* Logarithms and powers, built on the vocabulary of simd.h. */
#ifndef FL_SIMD_ELEMENTARY_H
#define FL_SIMD_ELEMENTARY_H

#include "simd/simd.h"

#define LN2 0.693147180559945309417
#define REAL_ONE_BITS ((real_bits)REAL_EXPONENT_BIAS << REAL_FRACTION_BITS)
/* From here to twice this, consecutive reals are consecutive integers. */
#define REAL_INTEGER_STEP (1 / REAL_EPSILON)

/* Converts lanes that hold small unsigned integers, and subtracts a whole `offset`. */
FL_INLINE vec vec_from_ints(vec ints, real offset)
{
    return vec_sub(vec_or(ints, vec_splat(REAL_INTEGER_STEP)),
                   vec_splat(REAL_INTEGER_STEP + offset));
}

/* For a long one the even and odd powers are summed apart, which halves the chain of dependent
 * steps but takes one more. */
FL_INLINE vec vec_polynomial(vec x, const double *coefficients, int count)
{
    const int chains = count > 7 ? 2 : 1;
    const vec power = chains == 2 ? vec_mul(x, x) : x;
    vec parts[2];
    FL_UNROLL_FOR (int i = count - 1; i >= 0; i--) {
        const vec next = vec_splat((real)coefficients[i]);
        parts[i % chains] = i + chains >= count ? next : vec_muladd(parts[i % chains], power, next);
    }
    return chains == 2 ? vec_muladd(parts[1], x, parts[0]) : parts[0];
}

/* log2(a / 2^shift) as whole + fraction, with |fraction| <= 1/2, for a normal a > 0.
 * Any other a gives finite nonsense. */
FL_INLINE vec vec_log2_parts(vec a, int shift, vec *whole)
{
    /* log2 m = 2 atanh(s) / ln 2, with s = (m - 1) / (m + 1) and |s| < 0.172. */
    static const double series[] = {2 / LN2,      2 / LN2 / 3,  2 / LN2 / 5,  2 / LN2 / 7,
                                    2 / LN2 / 9,  2 / LN2 / 11, 2 / LN2 / 13, 2 / LN2 / 15,
                                    2 / LN2 / 17, 2 / LN2 / 19};
    const real_bits sqrt_half = BY_TYPE(0x3f3504f3, 0x3fe6a09e667f3bcd);
    const vec fraction_mask = vec_splat_bits(((real_bits)1 << REAL_FRACTION_BITS) - 1);

    const vec moved = vec_int_add(a, vec_splat_bits(REAL_ONE_BITS - sqrt_half));
    *whole = vec_from_ints(vec_shift_right(moved, REAL_FRACTION_BITS),
                           (real)(REAL_EXPONENT_BIAS + shift));
    const vec m = vec_int_add(vec_and(moved, fraction_mask), vec_splat_bits(sqrt_half));
    const vec s = vec_div(vec_sub(m, vec_splat(1)), vec_add(m, vec_splat(1)));
    return vec_mul(s, vec_polynomial(vec_mul(s, s), series, BY_TYPE(4, 10)));
}

FL_INLINE vec vec_log2(vec a)
{
    vec whole;
    const vec fraction = vec_log2_parts(a, 0, &whole);
    return vec_add(whole, fraction);
}

/* An exponent in two parts, of which `high` is so short that its product with the whole part of a
 * logarithm is exact. That keeps a power as accurate at 1e300 as at 1. */
typedef struct {
    real value, high, low;
} split_exponent;

/* Splits numerator / denominator, without the rounding error of that division. */
static inline split_exponent split_ratio(double numerator, double denominator)
{
    const double value = numerator / denominator;
    int scale;
    const double fraction = frexp(value, &scale);
    const double high = ldexp(trunc(ldexp(fraction, 12)), scale - 12);
    const double low = fma(-high, denominator, numerator) / denominator;
    return (split_exponent){(real)value, (real)high, (real)low};
}

/* a^p for a >= 0, subnormals included. 0 gives 0 for any p, and so does a result that would be
 * subnormal. If a or the result is near overflow or beyond, the result is not finite. */
FL_INLINE vec vec_pow(vec a, split_exponent p)
{
#define L2 (LN2 * LN2)
#define L4 (L2 * L2)
#define L8 (L4 * L4)
    /* 2^f = exp(f ln 2) */
    static const double series[] = {1,
                                    LN2,
                                    L2 / 2,
                                    L2 * LN2 / 6,
                                    L4 / 24,
                                    L4 * LN2 / 120,
                                    L4 * L2 / 720,
                                    L4 * L2 * LN2 / 5040,
                                    L8 / 40320,
                                    L8 * LN2 / 362880,
                                    L8 * L2 / 3628800,
                                    L8 * L2 * LN2 / 39916800,
                                    L8 * L4 / 479001600};
#undef L2
#undef L4
#undef L8
    const vec normal = vec_mul(a, vec_splat(REAL_INTEGER_STEP));
    vec whole;
    const vec fraction = vec_log2_parts(normal, REAL_FRACTION_BITS, &whole);
    const vec high = vec_mul(whole, vec_splat(p.high));
    const vec low = vec_muladd(fraction, vec_splat(p.value), vec_mul(whole, vec_splat(p.low)));
    const vec log = vec_add(high, low);

    /* The addition rounds log to an integer n, and leaves n + bias in the low bits. */
    const vec rounder = vec_splat(REAL_INTEGER_STEP + REAL_EXPONENT_BIAS);
    const vec biased = vec_add(vec_min(log, vec_splat(REAL_EXPONENT_BIAS + 1)), rounder);
    const vec rest = vec_add(vec_sub(high, vec_sub(biased, rounder)), low);
    const vec power = vec_mul(vec_polynomial(rest, series, BY_TYPE(7, 13)),
                              vec_shift_left(biased, REAL_FRACTION_BITS));

    const mask nonzero =
        mask_and(vec_lt(vec_splat(1 - REAL_EXPONENT_BIAS), log), vec_ne(a, vec_zero()));
    return vec_muladd(normal, vec_zero(), vec_keep(nonzero, power));
}

#endif
