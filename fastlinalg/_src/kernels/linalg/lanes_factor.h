/* LU and Cholesky factorizations of one matrix per lane. */
#ifndef FL_LINALG_LANES_FACTOR_H
#define FL_LINALG_LANES_FACTOR_H

#include "kernels/linalg/number.h"

enum { STRIP = (VEC_REGISTERS == 32 ? 8 : 4) / PARTS };

/* What one step of elimination knows about its pivots. */
typedef struct {
    ptrdiff_t k;
    vec rows; /* each lane's pivot row */
} pivoting;

/* In `width` columns from j on, swaps row k with each lane's pivot row, and if asked subtracts its
 * multiples from the rows below. Every row is visited, since any lane may have chosen it. */
FL_INLINE void swap_strip(const fl_block *a, pivoting p, ptrdiff_t j, int width, bool eliminate)
{
    num top[STRIP], pivot[STRIP];
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        top[c] = pivot[c] = num_read(element(a, p.k, j + c));
    const vec one = vec_splat(1), first = vec_splat((real)(p.k + 1));
    vec row = first;
    for (ptrdiff_t i = p.k + 1; i < a->rows; i++, row = vec_add(row, one)) {
        const mask chosen = vec_eq(row, p.rows);
        FL_UNROLL_FOR (int c = 0; c < width; c++) {
            const num other = num_read(element(a, i, j + c));
            pivot[c] = num_select(chosen, other, pivot[c]);
            if (!eliminate)
                num_write(element(a, i, j + c), num_select(chosen, top[c], other));
        }
    }
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        num_write(element(a, p.k, j + c), pivot[c]);

    row = first;
    for (ptrdiff_t i = p.k + 1; eliminate && i < a->rows; i++, row = vec_add(row, one)) {
        const mask chosen = vec_eq(row, p.rows);
        const num factor = num_read(element(a, i, p.k));
        FL_UNROLL_FOR (int c = 0; c < width; c++) {
            const num swapped = num_select(chosen, top[c], num_read(element(a, i, j + c)));
            num_write(element(a, i, j + c), num_negmuladd(factor, pivot[c], swapped));
        }
    }
}

FL_INLINE void swap_columns(const fl_block *a, pivoting p, ptrdiff_t j, ptrdiff_t end,
                            bool eliminate)
{
    for (; j + STRIP <= end; j += STRIP)
        swap_strip(a, p, j, STRIP, eliminate);
    FL_UNROLL_FOR (int width = 1; width < STRIP; width++)
        if (end - j == width)
            swap_strip(a, p, j, width, eliminate);
}

/* Chooses the pivots of column k, and turns the rest of it into multipliers. */
FL_INLINE pivoting choose_pivots(const fl_block *a, ptrdiff_t k, unsigned *singular)
{
    const num top = num_read(element(a, k, k));
    const vec one = vec_splat(1), first = vec_splat((real)k);
    num pivot = top;
    vec largest = num_abs1(top), row = first, choice = first;
    for (ptrdiff_t i = k + 1; i < a->rows; i++) {
        const num candidate = num_read(element(a, i, k));
        const mask larger = vec_lt(largest, num_abs1(candidate));
        row = vec_add(row, one);
        choice = vec_select(larger, row, choice);
        pivot = num_select(larger, candidate, pivot);
        largest = vec_select(larger, num_abs1(candidate), largest);
    }
    num_write(element(a, k, k), pivot);

    /* A zero pivot has only zeros below it, which are their own multipliers. */
    const mask zero = vec_eq(largest, vec_zero());
    const divisor d = num_divisor(num_select(zero, num_one(), pivot));
    *singular |= mask_bits(zero);
    row = first;
    for (ptrdiff_t i = k + 1; i < a->rows; i++) {
        row = vec_add(row, one);
        const num swapped = num_select(vec_eq(row, choice), top, num_read(element(a, i, k)));
        num_write(element(a, i, k), num_divide(swapped, d));
    }
    return (pivoting){k, choice};
}

FL_INLINE unsigned lu_of_shape(real *data, ptrdiff_t m, ptrdiff_t n, ptrdiff_t row_step,
                               int32_t *pivots, const fl_lookahead *ahead)
{
    const fl_block block = {data, m, n, row_step, NUM_REALS}, *a = &block;
    unsigned singular = 0;
    for (ptrdiff_t k = 0; k < fl_min(m, n); k++, pivots += VEC_LANES) {
        const pivoting p = choose_pivots(a, k, &singular);
        fl_look_ahead(ahead, k);
        real rows[VEC_LANES];
        vec_store(rows, p.rows);
        for (int lane = 0; lane < VEC_LANES; lane++)
            pivots[lane] = (int32_t)rows[lane];
        if (k + 1 < m) {
            swap_columns(a, p, 0, k, false);
            swap_columns(a, p, k + 1, n, true);
        }
    }
    return singular;
}

static unsigned lu(const fl_block *a, int32_t *pivots, void *panel, const fl_lookahead *ahead)
{
    (void)panel;
    /* At these orders, loops cost more than their bodies unless the compiler can unroll them. */
    switch (a->rows == a->cols ? a->rows : 0) {
    case 2: return lu_of_shape(a->data, 2, 2, 2 * NUM_REALS, pivots, ahead);
    case 3: return lu_of_shape(a->data, 3, 3, 3 * NUM_REALS, pivots, ahead);
    case 4: return lu_of_shape(a->data, 4, 4, 4 * NUM_REALS, pivots, ahead);
    default: return lu_of_shape(a->data, a->rows, a->cols, a->row_step, pivots, ahead);
    }
}

/* Finishes `width` elements of row k of U from column j on, given the rows above. */
FL_INLINE void cholesky_columns(const fl_block *a, ptrdiff_t k, ptrdiff_t j, int width, vec scale)
{
    num u[4];
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        u[c] = num_read(element(a, k, j + c));
    const real *left = element(a, 0, k), *right = element(a, 0, j);
    for (ptrdiff_t i = k; i > 0; i--, left += a->row_step, right += a->row_step) {
        const num above = num_conjugate_if(true, num_read(left));
        FL_UNROLL_FOR (int c = 0; c < width; c++)
            u[c] = num_negmuladd(above, num_read(right + c * a->col_step), u[c]);
    }
    FL_UNROLL_FOR (int c = 0; c < width; c++) {
        num_write(element(a, k, j + c), num_scale(u[c], scale));
        num_write(element(a, j + c, k), num_zero());
    }
}

static unsigned cholesky(const fl_block *block, const fl_lookahead *ahead)
{
    const fl_block copy = *block, *a = &copy;
    unsigned failed = 0;
    for (ptrdiff_t k = 0; k < a->rows; k++) {
        fl_look_ahead(ahead, k);
        num square = num_read(element(a, k, k));
        for (ptrdiff_t i = 0; i < k; i++) {
            const num above = num_read(element(a, i, k));
            square = num_negmuladd(num_conjugate_if(true, above), above, square);
        }
        failed |= mask_bits(mask_not(vec_lt(vec_zero(), num_real(square))));
        const vec root = vec_sqrt(num_real(square)), scale = vec_div(vec_splat(1), root);
        num_write(element(a, k, k), num_from_real(root));

        ptrdiff_t j = k + 1;
        for (; j + 4 <= a->cols; j += 4)
            cholesky_columns(a, k, j, 4, scale);
        switch (a->cols - j) {
        case 3: cholesky_columns(a, k, j, 3, scale); break;
        case 2: cholesky_columns(a, k, j, 2, scale); break;
        case 1: cholesky_columns(a, k, j, 1, scale); break;
        }
    }
    return failed;
}

#endif
