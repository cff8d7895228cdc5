/* The vocabulary of simd.h in plain C, with one lane. */
#ifndef FL_SIMD_PLAIN_H
#define FL_SIMD_PLAIN_H

#define VEC_LANES 1
#define VEC_REGISTERS 16

typedef real vec;
typedef real_bits ivec;
typedef bool mask;

FL_INLINE ivec as_ints(vec a)
{
    ivec bits;
    memcpy(&bits, &a, sizeof bits);
    return bits;
}

FL_INLINE vec as_reals(ivec bits)
{
    vec a;
    memcpy(&a, &bits, sizeof a);
    return a;
}

FL_INLINE vec vec_splat(real a) { return a; }
FL_INLINE vec vec_load(const real *from) { return *from; }
FL_INLINE void vec_store(real *to, vec a) { *to = a; }
FL_INLINE vec vec_load_first(const real *from, int count) { return count ? *from : 0; }

FL_INLINE void vec_store_first(real *to, vec a, int count)
{
    if (count)
        *to = a;
}

FL_INLINE vec vec_add(vec a, vec b) { return a + b; }
FL_INLINE vec vec_sub(vec a, vec b) { return a - b; }
FL_INLINE vec vec_mul(vec a, vec b) { return a * b; }
FL_INLINE vec vec_div(vec a, vec b) { return a / b; }
FL_INLINE vec vec_sqrt(vec a) { return BY_TYPE(sqrtf, sqrt)(a); }
FL_INLINE vec vec_min(vec a, vec b) { return a < b ? a : b; }
FL_INLINE vec vec_max(vec a, vec b) { return a > b ? a : b; }
FL_INLINE vec vec_abs(vec a) { return BY_TYPE(fabsf, fabs)(a); }
FL_INLINE vec vec_muladd(vec a, vec b, vec c) { return c + a * b; }
FL_INLINE vec vec_negmuladd(vec a, vec b, vec c) { return c - a * b; }

FL_INLINE mask vec_lt(vec a, vec b) { return a < b; }
FL_INLINE mask vec_le(vec a, vec b) { return a <= b; }
FL_INLINE mask vec_eq(vec a, vec b) { return a == b; }
FL_INLINE mask vec_ne(vec a, vec b) { return a != b; }

FL_INLINE mask mask_and(mask a, mask b) { return a && b; }
FL_INLINE mask mask_or(mask a, mask b) { return a || b; }
FL_INLINE mask mask_not(mask a) { return !a; }
FL_INLINE unsigned mask_bits(mask a) { return a; }

FL_INLINE vec vec_keep(mask m, vec a) { return m ? a : 0; }
FL_INLINE vec vec_select(mask m, vec a, vec b) { return m ? a : b; }

FL_INLINE vec vec_and(vec a, vec b) { return as_reals(as_ints(a) & as_ints(b)); }
FL_INLINE vec vec_or(vec a, vec b) { return as_reals(as_ints(a) | as_ints(b)); }
FL_INLINE vec vec_xor(vec a, vec b) { return as_reals(as_ints(a) ^ as_ints(b)); }
FL_INLINE vec vec_int_add(vec a, vec b) { return as_reals(as_ints(a) + as_ints(b)); }
FL_INLINE vec vec_int_sub(vec a, vec b) { return as_reals(as_ints(a) - as_ints(b)); }
FL_INLINE vec vec_shift_left(vec a, int n) { return as_reals(as_ints(a) << n); }
FL_INLINE vec vec_shift_right(vec a, int n) { return as_reals(as_ints(a) >> n); }

FL_INLINE vec vec_count_bits(vec a)
{
    const ivec all = ~(ivec)0;
    ivec n = as_ints(a);
    n -= n >> 1 & all / 3;
    n = (n & all / 5) + (n >> 2 & all / 5);
    n = (n + (n >> 4)) & all / 17;
    return as_reals(n * (all / 255) >> (FL_REAL_BITS - 8));
}

FL_INLINE void vec_transpose(vec v[VEC_LANES]) { (void)v; }

#endif
