/* Gradients of the Minkowski family. Each lane owns one column of one row of the result, and the
 * other rows pass by in order, so a result does not depend on how the work was divided. */
#include "kernels/distance/row_sum.h"

/* Each row takes a register for its coordinates and one for its sums. */
enum { ROWS = VEC_REGISTERS * 3 / 8 };

FL_INLINE vec with_sign_of(vec a, vec sign) { return vec_xor(a, vec_sign_bit(sign)); }

/* Adds factor * sign(diff) * |diff * scale|^(p - 1), which is 0 where diff is. For FL_SQUARE the
 * factor includes the scale, and for FL_LARGEST the scale is the distance. */
FL_INLINE vec add_slope(fl_term term, vec sum, vec diff, vec factor, vec scale, power p)
{
    const vec ratio = vec_mul(diff, scale);
    switch (term) {
    case FL_ABS: {
        const mask sloped = vec_lt(vec_zero(), vec_abs(diff));
        return vec_muladd(vec_select(sloped, with_sign_of(vec_splat(1), diff), diff), factor, sum);
    }
    case FL_SQUARE: return vec_muladd(diff, factor, sum);
    case FL_CUBE: return vec_muladd(vec_mul(ratio, vec_abs(ratio)), factor, sum);
    case FL_LARGEST:
        return vec_add(sum, vec_keep(vec_eq(vec_abs(diff), scale), with_sign_of(factor, diff)));
    default: return vec_muladd(raise_to(term, vec_abs(ratio), p), with_sign_of(factor, diff), sum);
    }
}

/* The derivative of d^2 is 2 d, unless the metric halves it or takes its root. */
FL_INLINE real constant_factor(const fl_metric *metric)
{
    return metric->term == FL_SQUARE && metric->root == 1 && metric->combine == FL_SUM ? 2 : 1;
}

/* Below p = 1 the slope's power is negative, which multiplying cannot give. */
FL_INLINE fl_term slope_term(const fl_metric *metric)
{
    return metric->term == FL_SMALL_POWER && metric->p < 1 ? FL_POWER : metric->term;
}

#define SLOPE_TERMS(X) X(FL_ABS) X(FL_SQUARE) X(FL_CUBE) X(FL_SMALL_POWER) X(FL_POWER) X(FL_LARGEST)

/* Dividing by the distance, where a tile multiplies by its inverse, copes with any magnitude. */
FL_INLINE void add_pair(fl_term term, const fl_metric *metric, const real *x, const real *y,
                        vec factor, real dist, real *out)
{
    const power p = power_of(metric->slope_power, term);
    const vec scale = vec_splat(term == FL_LARGEST ? dist : 1);
    const bool divide = metric->root != 1;
    for (ptrdiff_t k = 0, left = metric->width; left > 0; k += VEC_LANES, left -= VEC_LANES) {
        vec diff = vec_sub(vec_load_upto(x + k, left), vec_load_upto(y + k, left));
        if (divide)
            diff = vec_div(diff, vec_splat(dist));
        const vec sum = vec_load_upto(out + k, left);
        vec_store_upto(out + k, add_slope(term, sum, diff, factor, scale, p), left);
    }
}

void KERNEL(add_pair_gradient)(const fl_metric *metric, const void *x, const void *y, double grad,
                               double dist, void *out)
{
    const bool by_distance = fl_slope_needs_distance(metric);
    if (by_distance && dist == 0)
        return;
    const vec factor = vec_splat((real)grad * constant_factor(metric));
    if (by_distance && isnan(dist))
        scale_row(out, (real)NAN, out, metric->width);
#define ADD_PAIR(term)                                                                             \
    else if (slope_term(metric) == term) add_pair(term, metric, x, y, factor, (real)dist, out);
    SLOPE_TERMS(ADD_PAIR)
}

/* Turns one row of grad and dist into the tile's factors and scales. Pairs for which those would
 * leave the range get a factor of 0, and are added here one by one. */
static void weigh_row(const fl_metric *metric, const fl_gradient_block *block, ptrdiff_t i)
{
    real *factors = (real *)block->factors + i * FL_GRADIENT_STRIDE;
    real *scales = (real *)block->scales + i * FL_GRADIENT_STRIDE;
    if (!fl_slope_needs_distance(metric)) {
        scale_row(factors, constant_factor(metric), factors, block->count);
        return;
    }
    const real far = BY_TYPE(1e12f, 1e100);
    for (ptrdiff_t j = 0, left = block->count; left > 0; j += VEC_LANES, left -= VEC_LANES) {
        const vec grad = vec_load_upto(factors + j, left), dist = vec_load_upto(scales + j, left);
        const vec factor = metric->term == FL_SQUARE ? vec_div(grad, dist) : grad;
        const vec scale = metric->term == FL_SQUARE || metric->term == FL_LARGEST
                              ? dist
                              : vec_div(vec_splat(1), dist);
        const mask regular =
            mask_and(mask_and(vec_le(vec_splat(1 / far), dist), vec_le(dist, vec_splat(far))),
                     vec_le(vec_abs(factor), vec_splat(REAL_MAX)));
        const unsigned apart = mask_bits(mask_and(mask_not(regular), vec_ne(dist, vec_zero())));
        for (int lane = 0; apart >> lane; lane++)
            if (apart >> lane & 1)
                KERNEL(add_pair_gradient)(metric, fl_row(&block->x, i), fl_row(&block->y, j + lane),
                                          factors[j + lane], scales[j + lane],
                                          fl_row(&block->out, i));
        vec_store(factors + j, vec_keep(regular, factor));
        vec_store(scales + j, vec_keep(regular, scale));
    }
}

static void weigh(const fl_metric *metric, const fl_gradient_block *block)
{
    for (ptrdiff_t i = 0; i < block->rows; i++)
        weigh_row(metric, block, i);
    /* The last tile's spare rows are discarded, but stray subnormals there would slow it. */
    for (ptrdiff_t i = block->rows; i % ROWS; i++) {
        memset((real *)block->factors + i * FL_GRADIENT_STRIDE, 0, block->count * sizeof(real));
        memset((real *)block->scales + i * FL_GRADIENT_STRIDE, 0, block->count * sizeof(real));
    }
}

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
    if (start == 0)
        weigh(metric, block);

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

/* Moving along a row does not move its unit vector, and moving across it does so by 1 / length. */
static void through_unit(const fl_metric *metric, const real *unit, real *given, real *out)
{
    const ptrdiff_t width = metric->width;
    const real *roots = metric->root_weights;
    const real tamer = tamer_of(magnitudes_of(given, width).largest);
    for (ptrdiff_t k = 0; k < width; k++)
        given[k] = given[k] * tamer * (roots ? roots[k] : 1);
    const real along = dot(out, unit, width), inverse_length = 1 / dot(given, unit, width);
    for (ptrdiff_t k = 0; k < width; k++)
        out[k] = (out[k] - along * unit[k]) * (roots ? roots[k] : 1) * inverse_length * tamer;
}

void KERNEL(finish_gradient)(const fl_metric *metric, const void *x, void *given, void *out)
{
    const real *weights = metric->weights;
    real *row = out;
    if (metric->transform == FL_TO_UNIT)
        through_unit(metric, x, given, row);
    else if (weights)
        for (ptrdiff_t k = 0; k < metric->width; k++)
            row[k] = weights[k] == 0 ? 0 : metric->term == FL_LARGEST ? row[k] : row[k] * weights[k];
}
