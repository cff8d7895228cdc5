/* Copying one matrix between any two layouts. */
#ifndef FL_LINALG_BLOCKED_COPY_H
#define FL_LINALG_BLOCKED_COPY_H

#include "kernels/linalg/number.h"

/* Rows that a transposition handles together, so that it reads runs of several cache lines. */
enum { BAND = 64, STRIDED_RUN = 8 };

FL_INLINE bool has_adjacent_columns(const fl_block *a)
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

FL_INLINE void transpose_square(const fl_block *from, const fl_block *to, ptrdiff_t i, ptrdiff_t j,
                                ptrdiff_t rows, ptrdiff_t cols)
{
    vec v[VEC_LANES];
    FL_UNROLL_FOR (int k = 0; k < VEC_LANES; k++)
        v[k] = k < cols ? vec_load_upto(element(from, i, j + k), rows) : vec_zero();
    vec_transpose(v);
    FL_UNROLL_FOR (int k = 0; k < VEC_LANES; k++)
        if (k < rows)
            vec_store_upto(element(to, i + k, j), v[k], cols);
}

/* For real matrices, from adjacent rows to adjacent columns. */
FL_NOINLINE void transpose(const fl_block *source, const fl_block *target)
{
    const fl_block from = *source, to = *target;
    for (ptrdiff_t band = 0; band < to.rows; band += BAND)
        for (ptrdiff_t j = 0; j < to.cols; j += VEC_LANES)
            for (ptrdiff_t i = band; i < fl_min(band + BAND, to.rows); i += VEC_LANES)
                if (i + VEC_LANES <= to.rows && j + VEC_LANES <= to.cols)
                    transpose_square(&from, &to, i, j, VEC_LANES, VEC_LANES);
                else
                    transpose_square(&from, &to, i, j, to.rows - i, to.cols - j);
}

FL_NOINLINE void copy_elements(const fl_block *source, const fl_block *target)
{
    const fl_block from = *source, to = *target;
    const ptrdiff_t height = fl_abs(from.col_step) <= fl_abs(from.row_step) ? 1 : BAND;
    for (ptrdiff_t band = 0; band < to.rows; band += height)
        for (ptrdiff_t j = 0; j < to.cols; j += STRIDED_RUN)
            for (ptrdiff_t i = band; i < fl_min(band + height, to.rows); i++)
                FL_UNROLL_FOR (int k = 0; k < STRIDED_RUN; k++)
                    if (j + k < to.cols)
                        memcpy(element(&to, i, j + k), element(&from, i, j + k), ELEMENT_BYTES);
}

static void sum(const fl_block *block, double sums[])
{
    const fl_block a = has_adjacent_columns(block) ? *block : fl_transposed(*block);
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < a.rows; i++)
        total = vec_add(total, copy_line(element(&a, i, 0), NULL, a.cols * PARTS));
    sums[0] = vec_first(vec_sum_across(total));
}

/* Also sums, unless `sums` is NULL. */
FL_INLINE void copy(fl_block from, fl_block to, double sums[])
{
    if (!has_adjacent_columns(&to)) {
        from = fl_transposed(from);
        to = fl_transposed(to);
    }
    if (from.col_step == PARTS && to.col_step == PARTS) {
        vec total = vec_zero();
        for (ptrdiff_t i = 0; i < to.rows; i++)
            total = vec_add(total,
                            copy_line(element(&from, i, 0), element(&to, i, 0), to.cols * PARTS));
        if (sums)
            sums[0] = vec_first(vec_sum_across(total));
        return;
    }
    if (PARTS == 1 && from.row_step == 1 && to.col_step == 1)
        transpose(&from, &to);
    else
        copy_elements(&from, &to);
    if (sums)
        sum(&to, sums);
}

FL_INLINE fl_block as_block(const fl_group *g)
{
    const ptrdiff_t size = sizeof(real);
    return (fl_block){g->data[0], g->rows, g->cols, g->row_stride / size, g->col_stride / size};
}

static void load(const fl_group *from, const fl_block *block, double sums[])
{
    /* The padding is computed on, so it must not hold subnormal numbers by chance. */
    const fl_block to = *block;
    const ptrdiff_t padded = fl_round_up(to.cols, VEC_LANES);
    if (to.col_step == PARTS && padded > to.cols && to.row_step >= padded * PARTS)
        for (ptrdiff_t i = 0; i < to.rows; i++)
            num_write(element(&to, i, padded - VEC_LANES), num_zero());
    copy(as_block(from), to, sums);
}

static void store(const fl_block *from, const fl_group *to) { copy(*from, as_block(to), NULL); }

static void set_identity(const fl_block *x, ptrdiff_t first_row)
{
    memset(x->data, 0, (size_t)fl_max(x->rows * x->row_step, x->cols * x->col_step) * sizeof(real));
    for (ptrdiff_t j = 0; j < x->cols; j++)
        *element(x, first_row + j, j) = 1;
}

#endif
