/* Copying one matrix between any two layouts. */
#ifndef FL_LINALG_BLOCKED_COPY_H
#define FL_LINALG_BLOCKED_COPY_H

#include "kernels/linalg/number.h"

/* Rows that a transposition handles together, so that it uses whole cache lines on both sides. */
enum { BAND = 16 };

FL_INLINE bool has_adjacent_columns(const fl_block *a)
{
    return a->cols > 1 ? a->col_step == PARTS : a->row_step != PARTS;
}

FL_INLINE double total_of(vec sums)
{
    real total;
    vec_store_first(&total, vec_sum_across(sums), 1);
    return total;
}

/* Adds up the sizes of `count` reals, and copies them unless `to` is NULL. */
FL_INLINE vec copy_line(const real *from, real *to, ptrdiff_t count)
{
    vec sums[2] = {vec_zero(), vec_zero()};
    ptrdiff_t j = 0;
    for (; j + 2 * VEC_LANES <= count; j += 2 * VEC_LANES)
    FL_UNROLL for (int half = 0; half < 2; half++) {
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

FL_INLINE real copy_element(const fl_block *from, const fl_block *to, ptrdiff_t i, ptrdiff_t j)
{
    real parts[PARTS];
    memcpy(parts, element(from, i, j), sizeof parts);
    memcpy(element(to, i, j), parts, sizeof parts);
    return (real)fabs(parts[0]) + (PARTS == 2 ? (real)fabs(parts[PARTS - 1]) : 0);
}

FL_INLINE vec transpose_square(const fl_block *from, const fl_block *to, ptrdiff_t i, ptrdiff_t j)
{
    vec v[VEC_LANES];
    FL_UNROLL for (int k = 0; k < VEC_LANES; k++)
        v[k] = vec_load(element(from, i, j + k));
    vec_transpose(v);
    FL_UNROLL for (int k = 0; k < VEC_LANES; k++)
        vec_store(element(to, i + k, j), v[k]);
    return sum_of_sizes(v);
}

/* Returns the sum of the sizes, which costs nothing where inlining finds it unused. */
FL_INLINE double copy(fl_block from, fl_block to)
{
    if (!has_adjacent_columns(&to)) {
        from = fl_transposed(from);
        to = fl_transposed(to);
    }
    vec sums = vec_zero();
    if (from.col_step == PARTS && to.col_step == PARTS) {
        for (ptrdiff_t i = 0; i < to.rows; i++)
            sums = vec_add(sums, copy_line(element(&from, i, 0), element(&to, i, 0), to.cols * PARTS));
        return total_of(sums);
    }

    const bool has_squares = PARTS == 1 && from.row_step == 1 && to.col_step == 1;
    const ptrdiff_t rows = has_squares ? to.rows - to.rows % VEC_LANES : 0;
    const ptrdiff_t cols = to.cols - to.cols % VEC_LANES;
    for (ptrdiff_t band = 0; band < rows; band += BAND)
        for (ptrdiff_t j = 0; j < cols; j += VEC_LANES)
            for (ptrdiff_t i = band; i < fl_min(band + BAND, rows); i += VEC_LANES)
                sums = vec_add(sums, transpose_square(&from, &to, i, j));

    double total = total_of(sums);
    for (ptrdiff_t band = 0; band < to.cols; band += BAND) {
        const ptrdiff_t end = fl_min(band + BAND, to.cols);
        for (ptrdiff_t i = end > cols ? 0 : rows; i < to.rows; i++) {
            real line = 0;
            for (ptrdiff_t j = i < rows ? fl_max(band, cols) : band; j < end; j++)
                line += copy_element(&from, &to, i, j);
            total += line;
        }
    }
    return total;
}

FL_INLINE fl_block as_block(const fl_group *g)
{
    const ptrdiff_t size = sizeof(real);
    return (fl_block){g->data[0], g->rows, g->cols, g->row_stride / size, g->col_stride / size};
}

static void sum(const fl_block *block, double sums[])
{
    const fl_block a = has_adjacent_columns(block) ? *block : fl_transposed(*block);
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < a.rows; i++)
        total = vec_add(total, copy_line(element(&a, i, 0), NULL, a.cols * PARTS));
    sums[0] = total_of(total);
}

static void load(const fl_group *from, const fl_block *block, double sums[])
{
    /* The padding is computed on, so it must not hold subnormal numbers by chance. */
    const fl_block to = *block;
    const ptrdiff_t padded = fl_round_up(to.cols, VEC_LANES);
    if (to.col_step == PARTS && padded > to.cols && to.row_step >= padded * PARTS)
        for (ptrdiff_t i = 0; i < to.rows; i++)
            num_write(element(&to, i, padded - VEC_LANES), num_zero());
    sums[0] = copy(as_block(from), to);
}

static void store(const fl_block *from, const fl_group *to) { copy(*from, as_block(to)); }

static void set_identity(const fl_block *x, ptrdiff_t first_row)
{
    memset(x->data, 0, (size_t)fl_max(x->rows * x->row_step, x->cols * x->col_step) * sizeof(real));
    for (ptrdiff_t j = 0; j < x->cols; j++)
        *element(x, first_row + j, j) = 1;
}

#endif
