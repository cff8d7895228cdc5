/* The parts of a gradient that are done a pair or a row at a time. */
#include "kernels/distance/row_sum.h"
#include "kernels/distance/slopes.h"

/* The derivative of d^2 is 2 d, unless the metric halves it or takes its root. */
FL_INLINE real constant_factor(const fl_metric *metric)
{
    return metric->term == FL_SQUARE && metric->root == 1 && metric->combine == FL_SUM ? 2 : 1;
}

/* Dividing by the distance, where a tile multiplies by its inverse, copes with any magnitude. */
FL_INLINE void pair_gradient(fl_term term, const fl_metric *metric, const real *x, const real *y,
                             real grad, real dist, bool add, real *out)
{
    const power p = power_of(metric->slope_power, term);
    const vec factor = vec_splat(grad * constant_factor(metric));
    const vec scale = vec_splat(term == FL_LARGEST ? dist : 1);
    const bool divide = metric->root != 1;
    const bool constant = fl_slope_needs_distance(metric) && (dist == 0 || isnan(dist));
    for (ptrdiff_t k = 0, left = metric->width; left > 0; k += VEC_LANES, left -= VEC_LANES) {
        vec diff = vec_sub(vec_load_upto(x + k, left), vec_load_upto(y + k, left));
        if (divide)
            diff = vec_div(diff, vec_splat(dist));
        const vec sum = add ? vec_load_upto(out + k, left) : vec_zero();
        vec_store_upto(out + k,
                       constant ? vec_add(sum, vec_splat(dist))
                                : add_slope(term, sum, diff, factor, scale, p),
                       left);
    }
}

void KERNEL(pair_gradients)(const fl_metric *shared, const fl_gradient_block *pairs)
{
    const fl_metric metric = *shared; /* copies, which the stores cannot change */
    const fl_gradient_block b = *pairs;
    const real *grads = b.factors, *dists = b.scales;
#define PAIR_GRADIENTS(term)                                                                       \
    if (slope_term(&metric) == term)                                                               \
        for (ptrdiff_t i = 0; i < b.rows; i++)                                                     \
            pair_gradient(term, &metric, fl_row(&b.x, i), fl_row(&b.y, i), grads[i],               \
                          dists ? dists[i] : 0, false, fl_row(&b.out, i));
    SLOPE_TERMS(PAIR_GRADIENTS)
}

static void add_pair(const fl_metric *metric, const real *x, const real *y, real grad, real dist,
                     real *out)
{
    pair_gradient(slope_term(metric), metric, x, y, grad, dist, true, out);
}

static void add_apart(const fl_metric *metric, const fl_gradient_block *block, ptrdiff_t i,
                      ptrdiff_t j, real grad, real dist)
{
    const real *x = fl_row(&block->x, i), *y = fl_row(&block->y, j);
    add_pair(metric, x, y, grad, dist, fl_row(&block->out, i));
    if (!block->y_sums)
        return;
    real share[FL_MUTUAL_WIDTH] = {0};
    add_pair(metric, y, x, grad, dist, share);
    for (ptrdiff_t k = 0; k < metric->width; k++)
        ((real *)block->y_sums)[k * FL_GRADIENT_STRIDE + j] += share[k];
}

static const real FAR_OFF = BY_TYPE(1e12f, 1e100);

FL_INLINE mask is_regular(vec size, real most, vec factor)
{
    return mask_and(mask_and(vec_le(vec_splat(1 / most), size), vec_le(size, vec_splat(most))),
                    vec_le(vec_abs(factor), vec_splat(REAL_MAX)));
}

FL_INLINE void measure_and_weigh(int width, const fl_metric *metric, const fl_gradient_block *block,
                                 ptrdiff_t i, const fl_weighing *row)
{
    const real *grads = row->grad, *x = fl_row(&block->x, i), *panels = block->panels;
    real *factors = (real *)block->factors + i * FL_GRADIENT_STRIDE;
    const ptrdiff_t count = block->count, ahead = row->ahead;
    for (ptrdiff_t j = 0; j < count; j += VEC_LANES) {
        FL_PREFETCH_FAR(grads + j + ahead);
        vec square = vec_zero(), any = vec_zero();
        FL_UNROLL_FOR (int k = 0; k < width; k++) {
            const vec diff =
                vec_sub(vec_splat(x[k]), vec_load(panels + k * FL_GRADIENT_STRIDE + j));
            square = vec_muladd(diff, diff, square);
            any = vec_or(any, diff);
        }
        const vec factor = vec_mul(vec_load_upto(grads + j, count - j), vec_inverse_sqrt(square));
        const mask regular = is_regular(square, FAR_OFF * FAR_OFF, factor);
        if (!mask_all(regular)) {
            const unsigned apart = mask_bits(mask_and(mask_not(regular), vec_ne(any, vec_zero())));
            for (int lane = 0; apart >> lane && j + lane < count; lane++)
                if (apart >> lane & 1)
                    add_apart(metric, block, i, j + lane, grads[j + lane],
                              (real)KERNEL(mend)(metric, x, fl_row(&block->y, j + lane), NULL));
        }
        vec_store(factors + j, vec_keep(regular, factor));
    }
}

/* Pairs whose factor or scale would leave the range get 0 for both, and are added one by one. */
void KERNEL(weigh)(const fl_metric *metric, const fl_gradient_block *block, ptrdiff_t i,
                   const fl_weighing *row)
{
    const real *grads = row->grad, *dists = row->dist;
    real *factors = (real *)block->factors + i * FL_GRADIENT_STRIDE;
    real *scales = (real *)block->scales + i * FL_GRADIENT_STRIDE;
    const ptrdiff_t count = block->count, ahead = row->ahead;
    const fl_term term = metric->term;
    if (!fl_slope_needs_distance(metric)) {
        const vec factor = vec_splat(constant_factor(metric));
        for (ptrdiff_t j = 0; j < count; j += VEC_LANES) {
            FL_PREFETCH_FAR(grads + j + ahead);
            vec_store(factors + j, vec_mul(vec_load_upto(grads + j, count - j), factor));
        }
        return;
    }
    if (!dists) {
        FL_UNROLL_FOR (int width = 1; width <= FL_MEASURED_WIDTH; width++)
            if (width == metric->width)
                measure_and_weigh(width, metric, block, i, row);
        return;
    }
    for (ptrdiff_t j = 0; j < count; j += VEC_LANES) {
        FL_PREFETCH_FAR(grads + j + ahead);
        FL_PREFETCH_FAR(dists + j + ahead);
        const vec grad = vec_load_upto(grads + j, count - j);
        const vec dist = vec_load_upto(dists + j, count - j);
        const vec factor = term == FL_SQUARE ? vec_div(grad, dist) : grad;
        const vec scale =
            term == FL_SQUARE || term == FL_LARGEST ? dist : vec_div(vec_splat(1), dist);
        const mask regular = is_regular(dist, FAR_OFF, factor);
        if (!mask_all(regular)) {
            const unsigned apart = mask_bits(mask_and(mask_not(regular), vec_ne(dist, vec_zero())));
            for (int lane = 0; apart >> lane; lane++)
                if (apart >> lane & 1)
                    add_apart(metric, block, i, j + lane, grads[j + lane], dists[j + lane]);
        }
        vec_store(factors + j, vec_keep(regular, factor));
        if (term != FL_SQUARE)
            vec_store(scales + j, vec_keep(regular, scale));
    }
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
            row[k] = weights[k] == 0              ? 0
                     : metric->term == FL_LARGEST ? row[k]
                                                  : row[k] * weights[k];
}
