/* Crout's LU by panels: a panel of columns is brought up to date, factored, and then gives the
 * rows of U beside it. Each element is updated once, by one long product. */
#ifndef FL_LINALG_BLOCKED_LU_H
#define FL_LINALG_BLOCKED_LU_H

#include "kernels/linalg/blocked_tile.h"

enum { PANEL = 2 * VEC_LANES / PARTS > 8 ? 2 * VEC_LANES / PARTS : 8 };
_Static_assert((int)PANEL <= (int)FL_MAX_PANEL, "the driver reserves the panel");

/* Columns copied so that vectors run down them, which is how pivots are searched for. */
typedef struct {
    real *data;
    ptrdiff_t vecs, cols; /* vectors per column, the last one padded with zeros */
} panel;

FL_INLINE real *panel_vec(const panel *p, ptrdiff_t v, ptrdiff_t col)
{
    return p->data + (col * p->vecs + v) * NUM_REALS;
}

FL_INLINE num panel_splat(const panel *p, size_t row, ptrdiff_t col)
{
    return num_splat_lane(panel_vec(p, (ptrdiff_t)(row / VEC_LANES), col) + row % VEC_LANES);
}

FL_INLINE vec lane_numbers(void)
{
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* Copies between a panel and the part of `a` from (corner, corner) on. */
FL_INLINE void copy_panel(const fl_block *a, ptrdiff_t corner, const panel *p, bool to_panel)
{
    for (ptrdiff_t v = 0; v < p->vecs; v++) {
        const ptrdiff_t top = corner + v * VEC_LANES, rows = a->rows - top;
        for (size_t j = 0; j < (size_t)p->cols * PARTS; j += VEC_LANES) {
            real *outside = element(a, top, corner) + j;
            vec square[VEC_LANES];
            real *inside[VEC_LANES];
    FL_UNROLL for (int i = 0; i < VEC_LANES; i++) {
                inside[i] = panel_vec(p, v, (ptrdiff_t)((j + i) / PARTS)) + (j + i) % PARTS * VEC_LANES;
                if (to_panel)
                    square[i] = i < rows ? vec_load(outside + i * a->row_step) : vec_zero();
                else
                    square[i] = vec_load(inside[i]);
            }
            vec_transpose(square);
            FL_UNROLL for (int i = 0; i < VEC_LANES; i++)
                if (to_panel)
                    vec_store(inside[i], square[i]);
                else if (i < rows)
                    vec_store(outside + i * a->row_step, square[i]);
        }
    }
}

/* The first row from k on with the largest element of column k; k if all are zero or NaN. */
FL_INLINE size_t find_pivot(const panel *p, size_t k)
{
    const ptrdiff_t first = (ptrdiff_t)(k / VEC_LANES);
    const vec top = vec_splat((real)k);
    vec rows = vec_add(lane_numbers(), vec_splat((real)(first * VEC_LANES)));
    vec largest = vec_zero(), choice = top;
    for (ptrdiff_t v = first; v < p->vecs; v++) {
        const vec size = vec_keep(vec_le(top, rows), num_abs1(num_read(panel_vec(p, v, k))));
        const mask larger = vec_lt(largest, size);
        choice = vec_select(larger, rows, choice);
        largest = vec_select(larger, size, largest);
        rows = vec_add(rows, vec_splat(VEC_LANES));
    }
    const mask best = vec_eq(largest, vec_max_across(largest));
    real negated;
    vec_store_first(&negated, vec_max_across(vec_neg(vec_select(best, choice, rows))), 1);
    return (size_t)(int32_t)-negated;
}

/* By whole vectors, since a vector load stalls behind a narrower store. */
FL_INLINE void swap_in_panel(const panel *p, size_t first, size_t second)
{
    const mask in_first = vec_eq(lane_numbers(), vec_splat((real)(int)(first % VEC_LANES)));
    const mask in_second = vec_eq(lane_numbers(), vec_splat((real)(int)(second % VEC_LANES)));
    for (ptrdiff_t j = 0; j < p->cols; j++) {
        const num upper = panel_splat(p, first, j), lower = panel_splat(p, second, j);
        real *at = panel_vec(p, (ptrdiff_t)(first / VEC_LANES), j);
        num_write(at, num_select(in_first, lower, num_read(at)));
        at = panel_vec(p, (ptrdiff_t)(second / VEC_LANES), j);
        num_write(at, num_select(in_second, upper, num_read(at)));
    }
}

/* Divides column k below its pivot, and eliminates it from the panel's later columns. */
FL_INLINE void eliminate(const panel *p, size_t k, divisor d)
{
    const ptrdiff_t first = (ptrdiff_t)(k / VEC_LANES), length = (p->vecs - first) * NUM_REALS;
    const mask below = vec_lt(vec_splat((real)(int)(k % VEC_LANES)), lane_numbers());
    real *factors = panel_vec(p, first, (ptrdiff_t)k);
    const num head = num_divide(num_read(factors), d);
    num_write(factors, num_select(below, head, num_read(factors)));
    for (ptrdiff_t i = NUM_REALS; i < length; i += NUM_REALS)
        num_write(factors + i, num_divide(num_read(factors + i), d));

    for (ptrdiff_t j = (ptrdiff_t)k + 1; j < p->cols; j++) {
        real *column = panel_vec(p, first, j);
        const num u = panel_splat(p, k, j), old = num_read(column);
        num_write(column, num_select(below, num_negmuladd(head, u, old), old));
        for (ptrdiff_t i = NUM_REALS; i < length; i += NUM_REALS)
            num_write(column + i, num_negmuladd(num_read(factors + i), u, num_read(column + i)));
    }
}

static unsigned lu(const fl_block *block, int32_t *pivots, void *scratch, const fl_lookahead *ahead)
{
    const fl_block copy = *block, *a = &copy;
    const fl_triangle l = {copy, .lower = true, .unit_diagonal = true};
    unsigned singular = 0;
    for (ptrdiff_t corner = 0; corner < fl_min(a->rows, a->cols); corner += PANEL) {
        const panel p = {scratch, fl_ceil_div(a->rows - corner, VEC_LANES),
                         fl_min(PANEL, a->cols - corner)};
        const ptrdiff_t steps = fl_min(p.cols, a->rows - corner);
        if (corner > 0)
            update_rows(&l, block, corner, a->rows, corner, corner + p.cols, corner);

        copy_panel(a, corner, &p, true);
        for (ptrdiff_t k = 0; k < steps; k++) {
            fl_look_ahead(ahead, corner + k);
const size_t row = find_pivot(&p, (size_t)k);
            const num pivot = panel_splat(&p, row, k);
            pivots[corner + k] = (int32_t)(corner + (ptrdiff_t)row);
            swap_in_panel(&p, (size_t)k, row);
            if (mask_any(vec_eq(num_abs1(pivot), vec_zero())))
                singular = 1;
            else
                eliminate(&p, (size_t)k, num_divisor(pivot));
            if (row != (size_t)k)
                swap_lines(element(a, corner + k, 0), element(a, pivots[corner + k], 0), a->cols);
        }
        copy_panel(a, corner, &p, false);

        update_rows(&l, block, corner, corner + steps, corner + p.cols, a->cols, SUBSTITUTE);
    }
    return singular;
}

#endif
