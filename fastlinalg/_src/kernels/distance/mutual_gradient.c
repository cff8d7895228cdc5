/* The gradient of short rows, which would leave most of a vector empty. Each lane owns a row of Y
 * instead, and one visit to a pair serves both of its rows. */
#include "kernels/distance/slopes.h"
#include "simd/shuffle.h"

enum { ROWS = FL_STRIP_ROWS };

FL_INLINE void add_column(fl_term term, const fl_gradient_block *block, ptrdiff_t k, power p)
{
    const real *factors = block->factors, *scales = block->scales;
    const real *ys = (const real *)block->panels + k * FL_GRADIENT_STRIDE;
    real *y_sums = (real *)block->y_sums + k * FL_GRADIENT_STRIDE;
    const ptrdiff_t rows = block->rows, count = block->count;
    vec x[ROWS], x_sum[ROWS];
    FL_UNROLL for (int i = 0; i < ROWS; i++) {
        x[i] = vec_splat(((const real *)fl_row(&block->x, fl_min(i, rows - 1)))[k]);
        x_sum[i] = vec_zero();
    }
    for (ptrdiff_t j = 0; j < count; j += VEC_LANES) {
        const vec y = vec_load(ys + j);
        vec y_sum = vec_zero();
        FL_UNROLL for (int i = 0; i < ROWS; i++) {
            const vec factor = vec_load(factors + i * FL_GRADIENT_STRIDE + j);
            const vec scale = vec_load(scales + i * FL_GRADIENT_STRIDE + j);
            const vec unit = slope(term, vec_sub(x[i], y), scale, p);
            x_sum[i] = vec_muladd(unit, factor, x_sum[i]);
            y_sum = vec_muladd(unit, factor, y_sum);
        }
        vec_store(y_sums + j, vec_sub(vec_load(y_sums + j), y_sum));
    }
    FL_UNROLL for (int i = 0; i < ROWS; i++)
        if (i < rows)
            ((real *)fl_row(&block->out, i))[k] += vec_first(vec_sum_across(x_sum[i]));
}

void KERNEL(add_mutual_gradient)(const fl_metric *metric, const fl_gradient_block *block)
{
#define ADD_COLUMNS(term)                                                                          \
    if (slope_term(metric) == term)                                                                \
        for (ptrdiff_t k = 0; k < metric->width; k++)                                              \
            add_column(term, block, k, power_of(metric->slope_power, term));
    SLOPE_TERMS(ADD_COLUMNS)
}
