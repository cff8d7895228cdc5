/* Vectors of real or complex numbers, so that one kernel source serves both.
 *
 * FL_PARTS is 1 or 2. In registers a `num` always keeps real and imaginary parts apart. TYPED(name)
 * is the name under which this build, of one type and instruction set, exports something. */
#ifndef FL_LINALG_NUMBER_H
#define FL_LINALG_NUMBER_H

#include "array/convert.h"
#include "kernels/linalg/engine.h"
#include "simd/cast.h"
#include "simd/shuffle.h"

enum {
    PARTS = FL_PARTS,
    NUM_REALS = PARTS * VEC_LANES,
    ELEMENT_BYTES = PARTS * sizeof(real),
};

#define NUM_ELEMENT                                                                                \
    (PARTS == 1 ? BY_TYPE(FL_FLOAT32, FL_FLOAT64) : BY_TYPE(FL_COMPLEX64, FL_COMPLEX128))

#if defined(FL_TARGET_AVX512)
#define THIS_ISA FL_AVX512
#elif defined(FL_TARGET_AVX2)
#define THIS_ISA FL_AVX2
#else
#define THIS_ISA FL_BASELINE
#endif

#if FL_PARTS == 1

#define TYPED(name) FL_VARIANT(name##_real)

typedef vec num;
typedef vec divisor;

FL_INLINE num num_from_real(vec a) { return a; }
FL_INLINE vec num_real(num a) { return a; }
FL_INLINE vec num_abs(num a) { return vec_abs(a); }
FL_INLINE num num_sign(num a) { return vec_or(vec_splat(1), vec_sign_bit(a)); }
FL_INLINE vec num_abs1(num a) { return vec_abs(a); }
FL_INLINE vec num_abs_max(num a) { return vec_abs(a); }
FL_INLINE num num_add(num a, num b) { return vec_add(a, b); }
FL_INLINE num num_scale(num a, vec factor) { return vec_mul(a, factor); }
FL_INLINE num num_muladd(num a, num b, num c) { return vec_muladd(a, b, c); }
FL_INLINE num num_negmuladd(num a, num b, num c) { return vec_negmuladd(a, b, c); }
FL_INLINE num num_select(mask m, num a, num b) { return vec_select(m, a, b); }
FL_INLINE num num_keep(mask m, num a) { return vec_keep(m, a); }
FL_INLINE num num_sum_across(num a) { return vec_sum_across(a); }
FL_INLINE divisor num_divisor(num a) { return a; }
FL_INLINE num num_divide(num a, divisor d) { return vec_div(a, d); }

FL_INLINE num num_conjugate_if(bool conjugate, num a)
{
    (void)conjugate;
    return a;
}

FL_INLINE num num_read(const real *from) { return vec_load(from); }
FL_INLINE void num_write(real *to, num a) { vec_store(to, a); }
FL_INLINE num num_splat_lane(const real *lane) { return vec_splat(*lane); }
FL_INLINE num num_splat(const real *from) { return vec_splat(*from); }
FL_INLINE void num_store_one(real *to, num a) { *to = vec_first(a); }
FL_INLINE num num_load_upto(const real *from, ptrdiff_t count)
{
    return vec_load_upto(from, count);
}
FL_INLINE void num_store_upto(real *to, num a, ptrdiff_t count) { vec_store_upto(to, a, count); }

#else

#define TYPED(name) FL_VARIANT(name##_complex)

typedef struct {
    vec re, im;
} num;

/* Smith's method: a / d = a turn / size, where no part of `turn` exceeds 1. */
typedef struct {
    num turn;
    vec size;
} divisor;

FL_INLINE num num_from_real(vec a) { return (num){a, vec_zero()}; }
FL_INLINE vec num_real(num a) { return a.re; }
/* The size by which LAPACK chooses pivots. */
FL_INLINE vec num_abs1(num a) { return vec_add(vec_abs(a.re), vec_abs(a.im)); }
FL_INLINE vec num_abs_max(num a) { return vec_max(vec_abs(a.re), vec_abs(a.im)); }
FL_INLINE num num_add(num a, num b) { return (num){vec_add(a.re, b.re), vec_add(a.im, b.im)}; }

FL_INLINE num num_scale(num a, vec factor)
{
    return (num){vec_mul(a.re, factor), vec_mul(a.im, factor)};
}

FL_INLINE num num_muladd(num a, num b, num c)
{
    return (num){vec_negmuladd(a.im, b.im, vec_muladd(a.re, b.re, c.re)),
                 vec_muladd(a.im, b.re, vec_muladd(a.re, b.im, c.im))};
}

FL_INLINE num num_negmuladd(num a, num b, num c)
{
    return (num){vec_muladd(a.im, b.im, vec_negmuladd(a.re, b.re, c.re)),
                 vec_negmuladd(a.im, b.re, vec_negmuladd(a.re, b.im, c.im))};
}

FL_INLINE num num_select(mask m, num a, num b)
{
    return (num){vec_select(m, a.re, b.re), vec_select(m, a.im, b.im)};
}

FL_INLINE num num_keep(mask m, num a) { return (num){vec_keep(m, a.re), vec_keep(m, a.im)}; }

/* The modulus, without a square that could overflow. */
FL_INLINE vec num_abs(num a)
{
    const vec re = vec_abs(a.re), im = vec_abs(a.im);
    const mask steep = vec_lt(re, im);
    const vec large = vec_select(steep, im, re), small = vec_select(steep, re, im);
    const vec ratio = vec_keep(vec_ne(small, vec_zero()), vec_div(small, large));
    return vec_mul(large, vec_sqrt(vec_muladd(ratio, ratio, vec_splat(1))));
}

/* a / |a|, or 1 for 0. */
FL_INLINE num num_sign(num a)
{
    const vec size = num_abs(a);
    return num_select(vec_eq(size, vec_zero()), num_from_real(vec_splat(1)),
                      (num){vec_div(a.re, size), vec_div(a.im, size)});
}

FL_INLINE num num_sum_across(num a) { return (num){vec_sum_across(a.re), vec_sum_across(a.im)}; }

FL_INLINE divisor num_divisor(num a)
{
    const mask steep = vec_lt(vec_abs(a.re), vec_abs(a.im));
    const vec large = vec_select(steep, a.im, a.re), small = vec_select(steep, a.re, a.im);
    /* Halving both keeps the sums of a large divisor, and of what it divides, from overflowing. */
    const vec one = vec_select(vec_lt(vec_abs(large), vec_splat(2)), vec_splat(1), vec_splat(0.5f));
    const vec ratio = vec_mul(vec_div(small, large), one);
    return (divisor){{vec_select(steep, ratio, one), vec_neg(vec_select(steep, one, ratio))},
                     vec_muladd(small, ratio, vec_mul(large, one))};
}

FL_INLINE num num_divide(num a, divisor d)
{
    const vec re = vec_negmuladd(a.im, d.turn.im, vec_mul(a.re, d.turn.re));
    const vec im = vec_muladd(a.im, d.turn.re, vec_mul(a.re, d.turn.im));
    return (num){vec_div(re, d.size), vec_div(im, d.size)};
}

FL_INLINE num num_conjugate_if(bool conjugate, num a)
{
    return (num){a.re, vec_xor(a.im, vec_splat(conjugate ? (real)-0.0 : 0))};
}

/* From and to memory that holds a vector of real parts and then one of imaginary parts. */

FL_INLINE num num_read(const real *from)
{
    return (num){vec_load(from), vec_load(from + VEC_LANES)};
}

FL_INLINE void num_write(real *to, num a)
{
    vec_store(to, a.re);
    vec_store(to + VEC_LANES, a.im);
}

FL_INLINE num num_splat_lane(const real *lane)
{
    return (num){vec_splat(lane[0]), vec_splat(lane[VEC_LANES])};
}

/* From and to memory that holds complex numbers as NumPy does. */

FL_INLINE num num_splat(const real *from) { return (num){vec_splat(from[0]), vec_splat(from[1])}; }

FL_INLINE void num_store_one(real *to, num a)
{
    to[0] = vec_first(a.re);
    to[1] = vec_first(a.im);
}

FL_INLINE num num_load_upto(const real *from, ptrdiff_t count)
{
    const ptrdiff_t rest = 2 * count - VEC_LANES;
    vec v[2] = {vec_load_upto(from, 2 * count),
                rest > 0 ? vec_load_upto(from + VEC_LANES, rest) : vec_zero()};
    vec_unzip(v);
    return (num){v[0], v[1]};
}

FL_INLINE void num_store_upto(real *to, num a, ptrdiff_t count)
{
    const ptrdiff_t rest = 2 * count - VEC_LANES;
    vec v[2] = {a.re, a.im};
    vec_zip(v);
    vec_store_upto(to, v[0], 2 * count);
    if (rest > 0)
        vec_store_upto(to + VEC_LANES, v[1], rest);
}

#endif

FL_INLINE num num_zero(void) { return num_from_real(vec_zero()); }
FL_INLINE num num_one(void) { return num_from_real(vec_splat(1)); }
FL_INLINE num num_load(const real *from) { return num_load_upto(from, VEC_LANES); }
FL_INLINE void num_store(real *to, num a) { num_store_upto(to, a, VEC_LANES); }

/* A divisor for many dividends. Where division is slow, they are multiplied by its reciprocal, and
 * the remainder corrects that to the rounded quotient, after Markstein. */
#if FL_PARTS == 1 && defined(FL_TARGET_AVX512)

typedef struct {
    vec scale, value, reciprocal;
} shared_divisor;

FL_INLINE shared_divisor num_shared_divisor(num a)
{
    const mask is_subnormal = vec_lt(vec_abs(a), vec_splat(REAL_MIN));
    const vec scale = vec_select(is_subnormal, vec_splat(1 / REAL_EPSILON), vec_splat(1));
    const vec value = vec_mul(a, scale);
    return (shared_divisor){scale, value, vec_div(vec_splat(1), value)};
}

FL_INLINE num num_divide_shared(num a, shared_divisor d)
{
    const vec scaled = vec_mul(a, d.scale), rough = vec_mul(scaled, d.reciprocal);
    const vec quotient = vec_muladd(vec_negmuladd(rough, d.value, scaled), d.reciprocal, rough);
    return vec_select(vec_isnan(quotient), rough, quotient); /* an infinity has no remainder */
}

#else

typedef divisor shared_divisor;
FL_INLINE shared_divisor num_shared_divisor(num a) { return num_divisor(a); }
FL_INLINE num num_divide_shared(num a, shared_divisor d) { return num_divide(a, d); }

#endif

FL_INLINE mask is_finite(vec a) { return vec_le(a, vec_splat(REAL_MAX)); } /* of a size */

FL_INLINE vec lane_numbers(void)
{
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* As the depth of an update: every row above, and then the diagonal. */
enum { SUBSTITUTE = -1 };

/* sum - a x, for an element of a triangle as the solve uses it. A comparison matrix takes complex
 * numbers too large off the diagonal and too small on it, which keeps the bound and spares a square
 * root. Its solution is real. */
FL_INLINE num subtract_term(const fl_triangle *t, bool comparison, num a, num x, num sum)
{
    return comparison ? num_from_real(vec_muladd(num_abs1(a), num_real(x), num_real(sum)))
                      : num_negmuladd(num_conjugate_if(t->conjugate, a), x, sum);
}

FL_INLINE num off_diagonal(const fl_triangle *t, bool comparison, num a)
{
    return comparison ? num_from_real(vec_neg(num_abs1(a))) : num_conjugate_if(t->conjugate, a);
}

FL_INLINE divisor on_diagonal(const fl_triangle *t, bool comparison, num a)
{
    return num_divisor(comparison ? num_from_real(num_abs_max(a))
                                  : num_conjugate_if(t->conjugate, a));
}

FL_INLINE real *element(const fl_packed *a, ptrdiff_t row, ptrdiff_t col)
{
    return (real *)a->data + row * a->row_step + col * a->col_step;
}

FL_INLINE fl_packed rows_reversed(fl_packed a)
{
    return (fl_packed){element(&a, a.rows - 1, 0), a.rows, a.cols, -a.row_step, a.col_step};
}

/* Read from its last row up, an upper triangular system is a lower one. */
FL_INLINE void make_lower(fl_triangle *t, fl_packed *x)
{
    if (!t->lower) {
        t->matrix = fl_transposed(rows_reversed(fl_transposed(rows_reversed(t->matrix))));
        *x = rows_reversed(*x);
    }
}

#endif
