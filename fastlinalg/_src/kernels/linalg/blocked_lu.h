/* Crout's LU by panels: a panel of columns is brought up to date, factored, and then gives the
 * rows of U beside it. Each element is updated once, by one long product. */
#ifndef FL_LINALG_BLOCKED_LU_H
#define FL_LINALG_BLOCKED_LU_H

#include "kernels/linalg/blocked_tile.h"

_Static_assert(PANEL + 2 <= FL_MAX_PANEL, "the driver reserves the panel");

/* Columns copied so that vectors run down them, which is how pivots are searched for. Their rows
 * stay where they are: a swap only exchanges two `places`, the rows' numbers after all swaps. */
typedef struct {
    real *data;
    ptrdiff_t vecs, cols;   /* vectors per column, the last one padded with zeros */
    real *places, *factors; /* two more columns */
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
            FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++) {
                inside[i] =
                    panel_vec(p, v, (ptrdiff_t)((j + i) / PARTS)) + (j + i) % PARTS * VEC_LANES;
                if (to_panel)
                    square[i] = i < rows ? vec_load(outside + i * a->row_step) : vec_zero();
                else
                    square[i] = vec_load(inside[i]);
            }
            vec_transpose(square);
            FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
                if (to_panel)
                    vec_store(inside[i], square[i]);
                else if (i < rows)
                    vec_store(outside + i * a->row_step, square[i]);
        }
    }
}

/* The sizes in one vector of column k, with 0 for NaN and for the rows that have been pivots. */
FL_INLINE vec candidates(const panel *p, ptrdiff_t v, ptrdiff_t k, vec places)
{
    const vec size = num_abs1(num_read(panel_vec(p, v, k)));
    return vec_keep(mask_and(vec_le(vec_splat((real)k), places), vec_eq(size, size)), size);
}

/* The first place from k on with the largest element of column k, in every lane. */
FL_INLINE vec find_pivot(const panel *p, ptrdiff_t k)
{
    vec largest = vec_zero();
    for (ptrdiff_t v = 0; v < p->vecs; v++)
        largest = vec_max(largest, candidates(p, v, k, vec_load(p->places + v * VEC_LANES)));
    largest = vec_max_across(largest);
    if (vec_first(largest) == 0)
        return vec_splat((real)k);

    const vec nowhere = vec_splat(-REAL_MAX);
    vec negated = nowhere;
    for (ptrdiff_t v = 0; v < p->vecs; v++) {
        const vec places = vec_load(p->places + v * VEC_LANES);
        const mask found = vec_eq(candidates(p, v, k, places), largest);
        negated = vec_max(negated, vec_select(found, vec_neg(places), nowhere));
    }
    return vec_neg(vec_max_across(negated));
}

/* Swaps places k and `place`, and turns the rest of column k into multipliers. */
FL_INLINE void find_factors(const panel *p, ptrdiff_t k, vec place, divisor d)
{
    const vec top = vec_splat((real)k);
    for (ptrdiff_t v = 0; v < p->vecs; v++) {
        vec places = vec_load(p->places + v * VEC_LANES);
        places =
            vec_select(vec_eq(places, top), place, vec_select(vec_eq(places, place), top, places));
        vec_store(p->places + v * VEC_LANES, places);

        const mask below = vec_lt(top, places);
        const num column = num_read(panel_vec(p, v, k));
        const num factors = num_select(below, num_divide(column, d), num_zero());
        num_write(p->factors + v * NUM_REALS, factors);
        num_write(panel_vec(p, v, k), num_select(below, factors, column));
    }
}

/* Subtracts multiples of the pivot's row in `width` columns from j on. */
FL_INLINE void eliminate(const panel *p, size_t row, ptrdiff_t j, int width)
{
    num u[4];
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        u[c] = panel_splat(p, row, j + c);
    for (ptrdiff_t v = 0; v < p->vecs; v++) {
        const num factors = num_read(p->factors + v * NUM_REALS);
        FL_UNROLL_FOR (int c = 0; c < width; c++) {
            real *at = panel_vec(p, v, j + c);
            num_write(at, num_negmuladd(factors, u[c], num_read(at)));
        }
    }
}

/* Returns whether a pivot was zero. The pivots count from the panel's first row. */
FL_INLINE bool factor_panel(const panel *p, ptrdiff_t steps, int32_t *pivots,
                            const fl_lookahead *ahead, ptrdiff_t corner)
{
    for (ptrdiff_t v = 0; v < p->vecs; v++)
        vec_store(p->places + v * VEC_LANES,
                  vec_add(lane_numbers(), vec_splat((real)(v * VEC_LANES))));
    bool singular = false;
    for (ptrdiff_t k = 0; k < steps; k++) {
        const vec place = find_pivot(p, k);
        pivots[k] = (int32_t)vec_first(place);
        fl_look_ahead(ahead, corner + k);

        /* Undoing the earlier swaps leads from the place to the row. */
        int32_t row = pivots[k];
        for (int32_t step = (int32_t)k - 1; step >= 0; step--)
            row = row == pivots[step] ? step : row;

        /* A zero pivot has only zeros below it, which are their own multipliers. */
        const num pivot = panel_splat(p, (size_t)row, k);
        const mask zero = vec_eq(num_abs1(pivot), vec_zero());
        singular |= mask_any(zero);
        find_factors(p, k, place, num_divisor(num_select(zero, num_one(), pivot)));

        ptrdiff_t j = k + 1;
        FL_UNROLL_FOR (int width = 1; width < 4; width++)
            if ((p->cols - k - 1) % 4 == width)
                eliminate(p, (size_t)row, j, width);
        for (j += (p->cols - j) % 4; j < p->cols; j += 4)
            eliminate(p, (size_t)row, j, 4);
    }
    return singular;
}

static unsigned lu(const fl_block *block, int32_t *pivots, void *scratch, const fl_lookahead *ahead)
{
    const fl_block copy = *block, *a = &copy;
    const fl_triangle l = {copy, .lower = true, .unit_diagonal = true};
    unsigned singular = 0;
    for (ptrdiff_t corner = 0; corner < fl_min(a->rows, a->cols); corner += PANEL) {
        const ptrdiff_t vecs = fl_ceil_div(a->rows - corner, VEC_LANES), length = vecs * NUM_REALS;
        real *columns = scratch;
        const panel p = {columns + 2 * length, vecs, fl_min(PANEL, a->cols - corner), columns,
                         columns + length};
        const ptrdiff_t steps = fl_min(p.cols, a->rows - corner);
        if (corner > 0)
            update_rows(&l, block, corner, a->rows, corner, corner + p.cols, corner);

        copy_panel(a, corner, &p, true);
        singular |= factor_panel(&p, steps, pivots + corner, ahead, corner);
        copy_panel(a, corner, &p, false);
        for (ptrdiff_t k = corner; k < corner + steps; k++) {
            pivots[k] += (int32_t)corner;
            if (pivots[k] != k)
                swap_lines(element(a, k, 0), element(a, pivots[k], 0), a->cols);
        }

        update_rows(&l, block, corner, corner + steps, corner + p.cols, a->cols, SUBSTITUTE);
    }
    return singular;
}

#endif
