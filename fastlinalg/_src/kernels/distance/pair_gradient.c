/* The parts of a gradient that are done a pair or a row at a time.
 *
 * An entry whose digits may have been lost to underflow is made NaN, for fl_recompute_gradient. */
#include "kernels/distance/row_sum.h"
#include "kernels/distance/slopes.h"

/* Below this, a sum may have lost terms to underflow. */
#define UNDERFLOW_RISK (REAL_MIN / REAL_EPSILON)

/* A pair's gradient is factor * slope((half * x - half * y) / unit). */
typedef struct {
    real half, unit, factor;
} scaling;

FL_INLINE vec load_scaled(const real *from, real half, ptrdiff_t left)
{
    const vec a = vec_load_upto(from, left);
    return half == 1 ? a : vec_mul(a, vec_splat(half));
}

FL_INLINE vec difference_at(const real *x, const real *y, const real *box, real half, ptrdiff_t k,
                            ptrdiff_t left)
{
    const vec a = load_scaled(x + k, half, left), b = load_scaled(y + k, half, left);
    return box ? periodic_difference(a, b, boundary_of(load_scaled(box + k, half, left)))
               : vec_sub(a, b);
}

/* The sizes of some differences, with 0 where there is no weight, unless they are NaN. */
FL_INLINE vec sizes_at(const row_pair *pair, real half, ptrdiff_t k)
{
    const ptrdiff_t left = pair->width - k;
    const vec x = load_scaled(pair->x + k, half, left), y = load_scaled(pair->y + k, half, left);
    const vec size = pair->box
                         ? periodic_size(x, y, boundary_of(load_scaled(pair->box + k, half, left)))
                         : vec_abs(vec_sub(x, y));
    if (!pair->weights)
        return size;
    const mask weighs = vec_lt(vec_zero(), vec_load_upto(pair->weights + k, left));
    return vec_keep(mask_or(weighs, vec_isnan(size)), size);
}

static real largest_size(const row_pair *pair, real half)
{
    vec largest = vec_zero();
    for (ptrdiff_t k = 0; k < pair->width; k += VEC_LANES)
        largest = vec_max_or_nan(largest, sizes_at(pair, half, k));
    return join_across(kind_of(FL_LARGEST, false, true), largest);
}

FL_INLINE real count_of_size(const row_pair *pair, real half, real size)
{
    vec count = vec_zero();
    for (ptrdiff_t k = 0; k < pair->width; k += VEC_LANES)
        count =
            vec_add_where(vec_eq(sizes_at(pair, half, k), vec_splat(size)), count, vec_splat(1));
    return vec_first(vec_sum_across(count));
}

static real sum_of_powers(fl_term term, const row_pair *pair, real half, real unit)
{
    vec total = vec_zero(), sum = vec_zero();
    for (ptrdiff_t k = 0; k < pair->width; k += VEC_LANES) {
        const vec ratio = vec_div(sizes_at(pair, half, k), vec_splat(unit));
        const vec weight =
            pair->weights ? vec_load_upto(pair->weights + k, pair->width - k) : vec_splat(1);
        sum = add_power(kind_of(term, true, true), sum, ratio, weight, pair->p);
        add_compensated(&total, &sum);
    }
    return vec_first(vec_sum_across(total));
}

/* Measures a pair in units of its largest difference, which needs no distance to be representable:
 * with s = sum(w |ratio|^p), the slope is |ratio|^(p - 1) s^(1 / p - 1). */
static scaling scale_by_largest(const fl_metric *metric, const real *x, const real *y, real grad)
{
    const ptrdiff_t first = metric->first_column;
    const real *weights = metric->weights, *box = metric->box;
    const row_pair pair = {.x = x - first,
                           .y = y - first,
                           .weights = weights ? weights - first : NULL,
                           .width = metric->columns,
                           .p = power_of(metric->term_power, metric->term),
                           .box = box ? box - first : NULL};
    scaling by = {1, largest_size(&pair, 1), grad};
    if (isinf(by.unit))
        by = (scaling){0.5f, largest_size(&pair, 0.5f), grad};
    if (metric->term == FL_LARGEST && by.unit > 0) {
        by.factor /= count_of_size(&pair, by.half, by.unit);
    } else if (by.unit > 0 && by.unit <= REAL_MAX && grad != 0) {
        const double sum = sum_of_powers(metric->term, &pair, by.half, by.unit);
        const double root = pow(sum, 1 / metric->p);
        by.factor = (real)(grad * (root / sum));
        /* pow rounds 1 / p, which shows in a sum that is very far from 1. */
        if (!(sum >= fmax(metric->floor, 1e-50) && sum <= 1e50 && root >= DBL_MIN) ||
            (metric->p < 1 && fabs(by.factor) < REAL_MIN))
            by.factor = (real)NAN;
    }
    return by;
}

/* Dividing by the unit, where a tile multiplies by its inverse, copes with any magnitude. */
FL_INLINE void pair_gradient(fl_term term, const fl_metric *metric, const real *x, const real *y,
                             scaling by, bool add, real *out)
{
    const power p = power_of(metric->slope_power, term);
    const vec factor = vec_splat(by.factor), scale = vec_splat(term == FL_LARGEST ? by.unit : 1);
    const bool divide = metric->root != 1;
    if (!(by.unit > 0)) { /* equal rows or a NaN, whose every entry is that */
        for (ptrdiff_t k = 0; k < metric->width; k++)
            out[k] = (add ? out[k] : 0) + by.unit;
        return;
    }
    const bool shows_underflow = divide && (metric->p < 2 || fabs(by.factor) > FAR_OFF);
    for (ptrdiff_t k = 0, left = metric->width; left > 0; k += VEC_LANES, left -= VEC_LANES) {
        const vec diff = difference_at(x, y, metric->box, by.half, k, left);
        const vec ratio = divide ? vec_div(diff, vec_splat(by.unit)) : diff;
        const vec before = add ? vec_load_upto(out + k, left) : vec_zero();
        vec sum;
        if (shows_underflow) {
            const vec unit = slope(term, ratio, scale, p);
            const mask lost = vec_lt(vec_min(vec_abs(ratio), vec_abs(unit)), vec_splat(REAL_MIN));
            sum = nan_where(mask_and(lost, vec_ne(diff, vec_zero())),
                            vec_muladd(unit, factor, before));
        } else {
            sum = add_slope(term, before, ratio, factor, scale, p);
        }
        vec_store_upto(out + k, sum, left);
    }
}

FL_INLINE scaling scaling_of(fl_term term, const fl_metric *metric, const real *x, const real *y,
                             real grad, real dist)
{
    if (term != FL_LARGEST && metric->root == 1)
        return (scaling){1, 1, grad * constant_factor(metric)};
    if (dist >= REAL_MIN && dist <= REAL_MAX) {
        if (term != FL_LARGEST)
            return (scaling){1, dist, grad};
        const row_pair pair = {
            .x = x, .y = y, .weights = metric->weights, .width = metric->width, .box = metric->box};
        const real count = count_of_size(&pair, 1, dist);
        if (count > 0)
            return (scaling){1, dist, grad / count};
    }
    /* Only small weights can round the distance of unequal rows to 0. */
    if (isnan(dist) || (dist == 0 && !metric->weights && !fl_slope_is_steep(metric)))
        return (scaling){1, dist, 0};
    return scale_by_largest(metric, x, y, grad);
}

/* The loop below, apart so that no other has to test for a box. */
FL_NOINLINE void periodic_pair_gradients(const fl_metric *metric, const fl_gradient_block *b)
{
    const real *grads = b->factors, *dists = b->scales;
    for (ptrdiff_t i = 0; i < b->rows; i++) {
        real *out = memset(fl_row(&b->out, i), 0, (size_t)metric->width * sizeof(real));
        KERNEL(add_pair_gradient)(metric, fl_row(&b->x, i), fl_row(&b->y, i), grads[i],
                                  dists ? dists[i] : 0, out);
    }
}

void KERNEL(pair_gradients)(const fl_metric *shared, const fl_gradient_block *pairs)
{
    const fl_metric metric = *shared; /* copies, which the stores cannot change */
    const fl_gradient_block b = *pairs;
    const real *grads = b.factors, *dists = b.scales;
    if (metric.box) {
        periodic_pair_gradients(shared, pairs);
        return;
    }
#define PAIR_GRADIENTS(term)                                                                       \
    if (slope_term(&metric) == term)                                                               \
        for (ptrdiff_t i = 0; i < b.rows; i++) {                                                   \
            const real *x = fl_row(&b.x, i), *y = fl_row(&b.y, i);                                 \
            const scaling by = scaling_of(term, shared, x, y, grads[i], dists ? dists[i] : 0);     \
            pair_gradient(term, &metric, x, y, by, false, fl_row(&b.out, i));                      \
        }
    SLOPE_TERMS(PAIR_GRADIENTS)
}

void KERNEL(add_pair_gradient)(const fl_metric *metric, const real *x, const real *y, real grad,
                               real dist, real *out)
{
    const fl_term term = slope_term(metric);
    pair_gradient(term, metric, x, y, scaling_of(term, metric, x, y, grad, dist), true, out);
}

bool KERNEL(are_finite)(const void *reals, ptrdiff_t count)
{
    vec zero = vec_zero();
    for (ptrdiff_t k = 0; k < count; k += VEC_LANES) {
        const vec a = vec_load_upto((const real *)reals + k, count - k);
        zero = vec_or(zero, vec_sub(a, a));
    }
    return !mask_any(vec_isnan(zero));
}

/* Whether multiplying by `gain` would bring to light what a sum of this size lost to underflow. */
FL_INLINE bool magnifies_underflow(real size, real gain)
{
    return size < UNDERFLOW_RISK && gain > (size == 0 ? 1 / REAL_EPSILON : 16);
}

/* Moving along a row does not move its unit vector, and moving across it does so by 1 / length. */
static void through_unit(const fl_metric *metric, const real *unit, real *given, real *out)
{
    const ptrdiff_t width = metric->width;
    const real *roots = metric->root_weights;
    for (ptrdiff_t k = 0; roots && k < width; k++)
        given[k] = roots[k] == 0 ? 0 : given[k];
    const real prescale = normalizing_scale(magnitudes_of(given, width).largest);
    for (ptrdiff_t k = 0; k < width; k++)
        given[k] = given[k] * prescale * (roots ? roots[k] : 1);
    const real along = dot(out, unit, width);
    real inverse_length = 1 / dot(given, unit, width);
    const real gain = inverse_length * prescale;
    if (gain > 16 && magnifies_underflow(magnitudes_of(out, width).largest, gain))
        inverse_length = (real)NAN;
    for (ptrdiff_t k = 0; k < width; k++)
        out[k] = (out[k] - along * unit[k]) * ((roots ? roots[k] : 1) * inverse_length) * prescale;
}

void KERNEL(finish_gradient)(const fl_metric *metric, const void *x, void *given, void *out)
{
    const real *weights = metric->weights;
    real *row = out;
    if (metric->transform == FL_TO_UNIT) {
        through_unit(metric, x, given, row);
        return;
    }
    for (ptrdiff_t k = 0; weights && k < metric->width; k++) {
        const real gain = metric->term == FL_LARGEST ? 1 : weights[k];
        row[k] = weights[k] == 0                                 ? 0
                 : magnifies_underflow((real)fabs(row[k]), gain) ? (real)NAN
                                                                 : row[k] * gain;
    }
}
