/* Gradients of the Minkowski family. Each lane owns one column of one row of the result, and the
 * other rows pass by in order, so a result does not depend on how the work was divided. */
#include "kernels/distance/slopes.h"

/* Each row takes a register for its coordinates and one for its sums. */
enum { ROWS = VEC_REGISTERS * 3 / 8 };

/* ROWS rows from `first` on, and one vector of their columns from `k` on. */
FL_INLINE void add_tile(fl_term term, const fl_gradient_block *block, ptrdiff_t first, ptrdiff_t k,
                        ptrdiff_t left, const real *panel, power p)
{
    const ptrdiff_t rows = fl_min(ROWS, block->rows - first), count = block->count;
    const real *factors = (const real *)block->factors + first * FL_GRADIENT_STRIDE;
    const real *scales = (const real *)block->scales + first * FL_GRADIENT_STRIDE;
    vec x[ROWS], sum[ROWS];
    FL_UNROLL for (int i = 0; i < ROWS; i++) {
        x[i] = vec_load_upto((real *)fl_row(&block->x, first + fl_min(i, rows - 1)) + k, left);
        sum[i] = vec_zero();
    }
    for (ptrdiff_t j = 0; j < count; j++) {
        const vec y = vec_load(panel + j * VEC_LANES);
        FL_UNROLL for (int i = 0; i < ROWS; i++)
            sum[i] = add_slope(term, sum[i], vec_sub(x[i], y),
                               vec_splat(factors[i * FL_GRADIENT_STRIDE + j]),
                               vec_splat(scales[i * FL_GRADIENT_STRIDE + j]), p);
    }
    FL_UNROLL for (int i = 0; i < ROWS; i++)
        if (i < rows) {
            real *out = (real *)fl_row(&block->out, first + i) + k;
            vec_store_upto(out, vec_add(vec_load_upto(out, left), sum[i]), left);
        }
}

FL_INLINE void add_tiles(fl_term term, const fl_metric *metric, const fl_gradient_block *block,
                         ptrdiff_t start, ptrdiff_t end)
{
    const power p = power_of(metric->slope_power, term);
    for (ptrdiff_t first = 0; first < block->rows; first += ROWS)
        for (ptrdiff_t k = start; k < end; k += VEC_LANES)
            add_tile(term, block, first, k, end - k,
                     (const real *)block->panels + (k - start) * FL_GRADIENT_STRIDE, p);
}

void KERNEL(add_block_gradient)(const fl_metric *metric, const fl_gradient_block *block,
                                ptrdiff_t start)
{
    const ptrdiff_t end = fl_min(start + FL_GRADIENT_DEPTH, metric->width);
    for (ptrdiff_t j = 0; j < block->count; j++) {
        const real *y = fl_row(&block->y, j);
        real *to = (real *)block->panels + j * VEC_LANES;
        for (ptrdiff_t k = start; k < end; k += VEC_LANES)
            vec_store(to + (k - start) * FL_GRADIENT_STRIDE, vec_load_upto(y + k, end - k));
    }

#define ADD_TILES(term)                                                                            \
    if (slope_term(metric) == term)                                                                \
        add_tiles(term, metric, block, start, end);
    SLOPE_TERMS(ADD_TILES)
}
