/* LU and Cholesky factorizations of one matrix per lane. */
#ifndef FL_LINALG_LANES_FACTOR_H
#define FL_LINALG_LANES_FACTOR_H

#include "kernels/linalg/number.h"

/* Swaps row k with the row that `choice` names in each lane, by visiting every row below it. */
FL_INLINE void swap_by_rows(const fl_block *a, ptrdiff_t k, vec choice)
{
    for (ptrdiff_t i = k + 1; i < a->rows; i++) {
        const mask chosen = vec_eq(choice, vec_splat((real)i));
        for (ptrdiff_t j = 0; j < a->cols; j++) {
            const num top = num_read(element(a, k, j)), other = num_read(element(a, i, j));
            num_write(element(a, k, j), num_select(chosen, other, top));
            num_write(element(a, i, j), num_select(chosen, top, other));
        }
    }
}

/* The same by visiting the row of each lane. Lanes that share a row write the same values. */
FL_INLINE void swap_by_lanes(const fl_block *a, ptrdiff_t k, vec choice, const int32_t rows[])
{
    mask chosen[VEC_LANES];
    real *row[VEC_LANES];
    FL_UNROLL for (int lane = 0; lane < VEC_LANES; lane++) {
        chosen[lane] = vec_eq(choice, vec_splat((real)rows[lane]));
        row[lane] = element(a, rows[lane], 0);
    }
    real *top_row = element(a, k, 0);
    for (ptrdiff_t j = 0; j < a->cols * NUM_REALS; j += VEC_LANES) {
        const vec top = vec_load(top_row + j);
        vec other[VEC_LANES];
        FL_UNROLL for (int lane = 0; lane < VEC_LANES; lane++)
            other[lane] = vec_load(row[lane] + j);
        vec pivot = other[0];
        FL_UNROLL for (int lane = 0; lane < VEC_LANES; lane++) {
            pivot = vec_select(chosen[lane], other[lane], pivot);
            vec_store(row[lane] + j, vec_select(chosen[lane], top, other[lane]));
        }
        vec_store(top_row + j, pivot);
    }
}

FL_INLINE unsigned lu_of_shape(real *data, ptrdiff_t m, ptrdiff_t n, int32_t *pivots)
{
    const fl_block block = {data, m, n, n * NUM_REALS, NUM_REALS}, *a = &block;
    unsigned singular = 0;
    for (ptrdiff_t k = 0; k < fl_min(m, n); k++, pivots += VEC_LANES) {
        num pivot = num_read(element(a, k, k));
        vec largest = num_abs1(pivot), row = vec_splat((real)k), choice = row;
        for (ptrdiff_t i = k + 1; i < m; i++) {
            const num candidate = num_read(element(a, i, k));
            const mask larger = vec_lt(largest, num_abs1(candidate));
            row = vec_add(row, vec_splat(1));
            choice = vec_select(larger, row, choice);
            pivot = num_select(larger, candidate, pivot);
            largest = vec_select(larger, num_abs1(candidate), largest);
        }
        real rows[VEC_LANES];
        vec_store(rows, choice);
        for (int lane = 0; lane < VEC_LANES; lane++)
            pivots[lane] = (int32_t)rows[lane];
        if (2 * (m - k - 1) <= VEC_LANES)
            swap_by_rows(a, k, choice);
        else
            swap_by_lanes(a, k, choice, pivots);

        /* A zero pivot has only zeros below it, which are their own multipliers. */
        const mask zero = vec_eq(largest, vec_zero());
        const divisor d = num_divisor(num_select(zero, num_one(), pivot));
        singular |= mask_bits(zero);
        for (ptrdiff_t i = k + 1; i < m; i++) {
            const num factor = num_divide(num_read(element(a, i, k)), d);
            num_write(element(a, i, k), factor);
            for (ptrdiff_t j = k + 1; j < n; j++)
                num_write(element(a, i, j), num_negmuladd(factor, num_read(element(a, k, j)),
                                                          num_read(element(a, i, j))));
        }
    }
    return singular;
}

static unsigned lu(const fl_block *a, int32_t *pivots, void *panel)
{
    (void)panel;
    /* At these orders, loops cost more than their bodies unless the compiler can unroll them. */
    switch (a->rows == a->cols ? a->rows : 0) {
    case 2: return lu_of_shape(a->data, 2, 2, pivots);
    case 3: return lu_of_shape(a->data, 3, 3, pivots);
    case 4: return lu_of_shape(a->data, 4, 4, pivots);
    default: return lu_of_shape(a->data, a->rows, a->cols, pivots);
    }
}

/* Finishes `width` elements of row k of U from column j on, given the rows above. */
FL_INLINE void cholesky_columns(const fl_block *a, ptrdiff_t k, ptrdiff_t j, int width, vec scale)
{
    num u[4];
    FL_UNROLL for (int c = 0; c < width; c++)
        u[c] = num_read(element(a, k, j + c));
    const real *left = element(a, 0, k), *right = element(a, 0, j);
    for (ptrdiff_t i = k; i > 0; i--, left += a->row_step, right += a->row_step) {
        const num above = num_conjugate_if(true, num_read(left));
        FL_UNROLL for (int c = 0; c < width; c++)
            u[c] = num_negmuladd(above, num_read(right + c * a->col_step), u[c]);
    }
    FL_UNROLL for (int c = 0; c < width; c++) {
        num_write(element(a, k, j + c), num_scale(u[c], scale));
        num_write(element(a, j + c, k), num_zero());
    }
}

static unsigned cholesky(const fl_block *block)
{
    const fl_block copy = *block, *a = &copy;
    unsigned failed = 0;
    for (ptrdiff_t k = 0; k < a->rows; k++) {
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
