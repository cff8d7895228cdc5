/* The blocked engine: one matrix at a time, with most of the work in a register tile.
 * The matrices it is meant for stay in cache, so nothing is packed but the panels of LU. */
#include "kernels/linalg/tile.h"

/* Copying one matrix between any two layouts. */

FL_INLINE bool has_adjacent_columns(const fl_packed *a)
{
    return a->cols > 1 ? a->col_step == PARTS : a->row_step != PARTS;
}

/* Adds up the sizes of `count` reals, and copies them unless `to` is NULL. */
FL_INLINE vec copy_line(const real *from, real *to, ptrdiff_t count)
{
    vec sums[2] = {vec_zero(), vec_zero()};
    ptrdiff_t j = 0;
    for (; j + 2 * VEC_LANES <= count; j += 2 * VEC_LANES)
        FL_UNROLL_FOR (int half = 0; half < 2; half++) {
            const vec v = vec_load(from + j + half * VEC_LANES);
            sums[half] = vec_add(sums[half], vec_abs(v));
            if (to)
                vec_store(to + j + half * VEC_LANES, v);
        }
    for (; j < count; j += VEC_LANES) {
        const vec v = vec_load_upto(from + j, count - j);
        sums[0] = vec_add(sums[0], vec_abs(v));
        if (to)
            vec_store_upto(to + j, v, count - j);
    }
    return vec_add(sums[0], sums[1]);
}

static void sum(const fl_packed *packed, double sums[])
{
    const fl_packed a = has_adjacent_columns(packed) ? *packed : fl_transposed(*packed);
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < a.rows; i++)
        total = vec_add(total, copy_line(element(&a, i, 0), NULL, a.cols * PARTS));
    sums[0] = vec_first(vec_sum_across(total));
}

/* Copies either way between a packed matrix and the caller's. Loading also sums. */
FL_INLINE void copy(const fl_group *group, fl_packed a, bool loads, double sums[])
{
    fl_matrix outside = {group->data[0], group->row_stride, group->col_stride, group->element};
    if (!has_adjacent_columns(&a)) {
        a = fl_transposed(a);
        outside = fl_transposed_matrix(outside);
    }
    if (!group->converts && outside.column_stride == ELEMENT_BYTES && a.col_step == PARTS) {
        vec total = vec_zero();
        for (ptrdiff_t i = 0; i < a.rows; i++) {
            real *in = element(&a, i, 0), *out = fl_row(&outside, i);
            total = vec_add(total, copy_line(loads ? out : in, loads ? in : out, a.cols * PARTS));
        }
        if (loads)
            sums[0] = vec_first(vec_sum_across(total));
        return;
    }
    const ptrdiff_t size = sizeof(real);
    fl_matrix inside = {a.data, a.row_step * size, a.col_step * size, NUM_ELEMENT};
    /* As doubles, which keep their bits, these are transposed in vectors. */
    if (NUM_ELEMENT == FL_COMPLEX64 && !group->converts &&
        ((uintptr_t)outside.data | (uintptr_t)inside.data |
         (uintptr_t)(outside.row_stride | outside.column_stride)) %
                8 ==
            0)
        inside.element = outside.element = FL_FLOAT64;
    if (loads) {
        fl_convert(THIS_ISA, &outside, a.rows, a.cols, &inside);
        sum(&a, sums);
    } else if (fl_abs(outside.column_stride) <= fl_abs(outside.row_stride)) {
        fl_convert(THIS_ISA, &inside, a.rows, a.cols, &outside);
    } else {
        const fl_matrix from = fl_transposed_matrix(inside), to = fl_transposed_matrix(outside);
        fl_convert(THIS_ISA, &from, a.cols, a.rows, &to);
    }
}

static void load(const fl_group *from, const fl_packed *packed, double sums[])
{
    /* The padding is computed on, so it must not hold subnormal numbers by chance. */
    const fl_packed to = *packed;
    const ptrdiff_t padded = fl_round_up(to.cols, VEC_LANES);
    if (to.col_step == PARTS && padded > to.cols && to.row_step >= padded * PARTS)
        for (ptrdiff_t i = 0; i < to.rows; i++)
            num_write(element(&to, i, padded - VEC_LANES), num_zero());
    copy(from, to, true, sums);
}

static void store(const fl_packed *from, const fl_group *to) { copy(to, *from, false, NULL); }

static void set_identity(const fl_packed *x, ptrdiff_t first_row)
{
    memset(x->data, 0, (size_t)fl_max(x->rows * x->row_step, x->cols * x->col_step) * sizeof(real));
    for (ptrdiff_t j = 0; j < x->cols; j++)
        *element(x, first_row + j, j) = 1;
}

/* Row swaps and triangular solves of one system.
 *
 * Right-hand sides stored by rows go through the register tile. Stored by columns, they take
 * turns, in a single pass over the triangle in whichever order it lies in memory. */

FL_INLINE bool is_stored_by_columns(const fl_packed *x) { return x->row_step == PARTS; }

static void swap_rows(const fl_packed *packed, const int32_t *pivots, bool backwards)
{
    const fl_packed x = *packed;
    for (ptrdiff_t step = 0; step < x.rows; step++) {
        const ptrdiff_t k = backwards ? x.rows - 1 - step : step;
        if (!is_stored_by_columns(&x))
            swap_lines(element(&x, k, 0), element(&x, pivots[k], 0), x.cols);
        else
            for (ptrdiff_t j = 0; j < x.cols; j++) {
                const num held = num_splat(element(&x, k, j));
                num_store_one(element(&x, k, j), num_splat(element(&x, pivots[k], j)));
                num_store_one(element(&x, pivots[k], j), held);
            }
    }
}

/* Subtracts `length` terms from column j on, in the rows with these indices. */
FL_INLINE void subtract_known(const fl_triangle *t, bool comparison, const real *x,
                              const ptrdiff_t index[], int count, ptrdiff_t j, ptrdiff_t length,
                              num dots[])
{
    const num known = num_load_upto(x + j * PARTS, length);
    FL_UNROLL_FOR (int i = 0; i < count; i++) {
        const num row = num_load_upto(element(&t->matrix, index[i], 0) + j * PARTS, length);
        dots[i] = subtract_term(t, comparison, row, known, dots[i]);
    }
}

/* Subtracts the terms of the columns with these indices, in `length` rows from j on. */
FL_INLINE void subtract_found(const fl_triangle *t, bool comparison, real *x,
                              const ptrdiff_t index[], int count, ptrdiff_t j, ptrdiff_t length,
                              const num found[])
{
    num rest = num_load_upto(x + j * PARTS, length);
    FL_UNROLL_FOR (int i = 0; i < count; i++) {
        const num column = num_load_upto(element(&t->matrix, 0, index[i]) + j * PARTS, length);
        rest = subtract_term(t, comparison, column, found[i], rest);
    }
    num_store_upto(x + j * PARTS, rest, length);
}

/* Solves for `count` unknowns of the vector x, when `done` of them are known. */
FL_INLINE void solve_unknowns(const fl_triangle *t, real *x, ptrdiff_t done, int count,
                              bool comparison)
{
    const fl_packed *a = &t->matrix;
    const ptrdiff_t n = a->rows, left = n - done - count;
    ptrdiff_t index[TILE_ROWS];
    num unknown[TILE_ROWS];
    FL_UNROLL_FOR (int i = 0; i < count; i++) {
        index[i] = t->lower ? done + i : n - 1 - done - i;
        unknown[i] = num_splat(x + index[i] * PARTS);
    }

    /* Along rows, the known values are subtracted now, by dot products. */
    const bool by_rows = a->col_step == PARTS;
    if (by_rows && done > 0) {
        num dots[TILE_ROWS];
        FL_UNROLL_FOR (int i = 0; i < count; i++)
            dots[i] = num_zero();
        /* The newest values come last, so that the rest need not wait for them. */
        const ptrdiff_t rest = (ptrdiff_t)((size_t)done % VEC_LANES);
        const ptrdiff_t step = t->lower ? VEC_LANES : -VEC_LANES;
        ptrdiff_t j = t->lower ? 0 : n - VEC_LANES;
        for (ptrdiff_t vecs = done / VEC_LANES; vecs > 0; vecs--, j += step)
            subtract_known(t, comparison, x, index, count, j, VEC_LANES, dots);
        if (rest)
            subtract_known(t, comparison, x, index, count, t->lower ? j : n - done, rest, dots);
        FL_UNROLL_FOR (int i = 0; i < count; i++)
            unknown[i] = num_add(unknown[i], num_sum_across(dots[i]));
    }

    FL_UNROLL_FOR (int i = 0; i < count; i++) {
        FL_UNROLL_FOR (int k = 0; k < i; k++) {
            const num factor = num_splat(element(a, index[i], index[k]));
            unknown[i] = subtract_term(t, comparison, factor, unknown[k], unknown[i]);
        }
        if (!t->unit_diagonal) {
            const num pivot = num_splat(element(a, index[i], index[i]));
            unknown[i] = num_divide(unknown[i], on_diagonal(t, comparison, pivot));
        }
        num_store_one(x + index[i] * PARTS, unknown[i]);
    }

    /* Along columns, each value is subtracted from the rest as soon as it is known. */
    if (!by_rows) {
        const ptrdiff_t end = t->lower ? n : left;
        ptrdiff_t j = end - left;
        for (; j + VEC_LANES <= end; j += VEC_LANES)
            subtract_found(t, comparison, x, index, count, j, VEC_LANES, unknown);
        if (j < end)
            subtract_found(t, comparison, x, index, count, j, end - j, unknown);
    }
}

FL_INLINE void solve_vectors(const fl_triangle *triangle, const fl_packed *packed, bool comparison)
{
    const fl_triangle t = *triangle;
    const fl_packed x = *packed;
    ptrdiff_t done = 0;
    for (; done + TILE_ROWS <= x.rows; done += TILE_ROWS)
        for (ptrdiff_t j = 0; j < x.cols; j++) {
            fl_fetch_steps(t.ahead, TILE_ROWS);
            solve_unknowns(&t, element(&x, 0, j), done, TILE_ROWS, comparison);
        }
    for (; done < x.rows; done++)
        for (ptrdiff_t j = 0; j < x.cols; j++)
            solve_unknowns(&t, element(&x, 0, j), done, 1, comparison);
}

FL_NOINLINE void solve_columns(const fl_triangle *t, const fl_packed *x)
{
    solve_vectors(t, x, false);
}
FL_NOINLINE void solve_comparison(const fl_triangle *t, const fl_packed *x)
{
    solve_vectors(t, x, true);
}

static void solve(const fl_triangle *triangle, const fl_packed *packed, bool x_is_lower)
{
    if (is_stored_by_columns(packed)) {
        (triangle->comparison ? solve_comparison : solve_columns)(triangle, packed);
        return;
    }
    fl_triangle t = *triangle;
    fl_packed x = *packed;
    make_lower(&t, &x);
    if (!x_is_lower) {
        update_rows(&t, &x, 0, x.rows, 0, x.cols, SUBSTITUTE);
        return;
    }
    for (ptrdiff_t j = 0, width; j < x.cols; j += width) {
        width = strip_vecs(fl_ceil_div(x.cols - j, VEC_LANES)) * VEC_LANES;
        t.matrix.data = element(&triangle->matrix, j, j);
        x.data = element(packed, j, j);
        update_rows(&t, &x, 0, x.rows - j, 0, width, SUBSTITUTE);
    }
}

const fl_engine TYPED(fl_blocked) = {
    .lanes = 1,
    .padding = VEC_LANES,
    .strip_width = STRIP_WIDTH,
    .sum = sum,
    .load = load,
    .store = store,
    .set_identity = set_identity,
    .swap_rows = swap_rows,
    .solve = solve,
    .subtract = subtract_product,
};
