/* The last resort for a gradient, a column at a time: exponents are kept apart throughout.
 *
 * The kernels leave an entry infinite or NaN if anything overflowed on the way to it, or if it may
 * have lost its digits to underflow. Rows whose own input is not finite stay as they are, but
 * for `sum_signs`. */
#include "drivers/distance/gradient.h"
#include "kernels/distance/extended.h"

enum { COLUMN_CYCLES = 100 };

typedef struct {
    ptrdiff_t k;
    extended_sum sum;
} column;

typedef struct {
    const fl_job *job;
    fl_batch summed;
    size_t columns, given;
} recomputation;

/* One row of the result, and those of its columns that must be recomputed. */
typedef struct {
    const fl_job *job;
    const void *x;
    column *columns;
    ptrdiff_t count;
} flagged_row;

static double entry(const fl_job *job, const void *row, ptrdiff_t k)
{
    return fl_read_real(job, fl_real_at(job, row, k));
}

static double entry_or_one(const fl_job *job, const void *weights, ptrdiff_t k)
{
    return weights ? entry(job, weights, k) : 1;
}

static double period_at(const fl_job *job, ptrdiff_t k)
{
    return job->metric.box ? entry(job, job->metric.box, k) : 0;
}

/* Of a difference that is not 0. It turns at half a period, where there is a kink. */
static double sign_at(const flagged_row *row, const void *y, ptrdiff_t k)
{
    const fl_job *job = row->job;
    const double exact = entry(job, row->x, k) - entry(job, y, k), boundary = period_at(job, k) / 2;
    const double size = job->metric.single ? fabsf((float)exact) : fabs(exact),
                 sign = copysign(1, exact);
    return boundary == 0 || size < boundary ? sign : size > boundary ? -sign : 0;
}

/* The size of a difference, rounded as the kernels round it, so that the same columns tie. */
static extended size_at(const flagged_row *row, const void *y, ptrdiff_t k)
{
    const fl_job *job = row->job;
    if (entry_or_one(job, job->metric.weights, k) == 0)
        return (extended){0, 0};
    double a = entry(job, row->x, k), b = entry(job, y, k);
    to_nearest_images(&a, &b, period_at(job, k));
    const extended size = extended_difference(a, b);
    return job->metric.single && job->metric.term == FL_LARGEST
               ? extend((float)size.fraction, size.exponent)
               : size;
}

static bool exceeds(extended a, extended b)
{
    if (a.fraction == 0 || b.fraction == 0 || a.exponent == b.exponent)
        return a.fraction > b.fraction;
    return a.exponent > b.exponent;
}

static extended quotient(extended a, extended b)
{
    return extend(a.fraction / b.fraction, a.exponent - b.exponent);
}

/* (size / unit)^p, for a size above 0; the limit of that for FL_LARGEST. */
static extended power_of_ratio(const fl_metric *metric, extended size, extended unit)
{
    if (metric->term == FL_LARGEST)
        return (extended){!exceeds(unit, size), 0};
    return extended_power(size, unit, metric->p);
}

/* With the largest difference as the unit and s = sum(w ratio^p), a column's slope is
 * w ratio^(p - 1) times what this returns: s^(1 / p - 1). */
static extended normalizer(const flagged_row *row, const void *y, extended *unit)
{
    const fl_job *job = row->job;
    const fl_metric *metric = &job->metric;
    const bool largest = metric->term == FL_LARGEST;
    for (ptrdiff_t k = 0; k < metric->width; k++)
        if (exceeds(size_at(row, y, k), *unit))
            *unit = size_at(row, y, k);
    extended_sum sum = {0, 0, 0};
    for (ptrdiff_t k = 0; k < metric->width; k++) {
        const extended size = size_at(row, y, k);
        if (size.fraction != 0)
            add_product(&sum, largest ? 1 : entry_or_one(job, metric->weights, k), 1,
                        power_of_ratio(metric, size, *unit));
    }
    const extended total = extend(sum.total, sum.exponent);
    return quotient(largest ? (extended){1, 0}
                            : extended_exp2(total.exponent, log2(total.fraction), metric->p),
                    total);
}

static void add_pair(const flagged_row *row, const void *y, double grad)
{
    const fl_job *job = row->job;
    const fl_metric *metric = &job->metric;
    extended unit = {0, 0}, factor = {0, 0};
    for (column *c = row->columns; c < row->columns + row->count; c++) {
        const extended size = size_at(row, y, c->k);
        if (size.fraction == 0)
            continue;
        extended slope = {1, 0};
        if (metric->root != 1 || metric->term == FL_LARGEST) {
            if (unit.fraction == 0)
                factor = normalizer(row, y, &unit);
            slope = quotient(power_of_ratio(metric, size, unit), quotient(size, unit));
            slope = (extended){slope.fraction * factor.fraction, slope.exponent + factor.exponent};
        } else if (metric->term == FL_SQUARE) {
            slope = (extended){size.fraction, size.exponent + (metric->combine == FL_SUM)};
        }
        add_product(&c->sum, grad, sign_at(row, y, c->k), slope);
    }
}

static double grad_of(const fl_job *job, fl_matrix grads, ptrdiff_t i, ptrdiff_t j)
{
    const fl_matrix from =
        job->same_rows ? fl_submatrix(grads, 0, fl_condensed(job->n, fl_min(i, j), fl_max(i, j)))
                       : fl_submatrix(grads, i, j);
    double room;
    const fl_matrix to = fl_working_matrix(job, &room, 1);
    job->kernels->convert(&from, 1, 1, &to);
    return fl_read_real(job, &room);
}

/* Visits the partners of row i. Without a `row` to add them to, it only checks that they and their
 * entries of grad are finite. Returns whether it came to the end. */
static bool visit_partners(const recomputation *plan, const fl_matrix own[], ptrdiff_t i,
                           const flagged_row *row, fl_worker *worker)
{
    const fl_job *job = plan->job;
    ptrdiff_t unpolled = 0;
    for (ptrdiff_t index = 0; index < plan->summed.size; index++) {
        fl_matrix operands[FL_OPERANDS];
        fl_locate(&plan->summed, index, own, operands);
        if (!row && !fl_rows_are_finite(job, operands[FL_Y], job->n))
            return false;
        for (ptrdiff_t j = 0; j < job->n; j++) {
            if (job->same_rows && i == j)
                continue;
            if ((unpolled += job->metric.width) > FL_POLL_TERMS / COLUMN_CYCLES) {
                if (fl_cancelled(worker))
                    return false;
                unpolled = 0;
            }
            const double grad = grad_of(job, operands[FL_GRAD], i, j);
            if (!isfinite(grad))
                return false;
            if (row && grad != 0)
                add_pair(row, fl_row(&operands[FL_Y], j), grad);
        }
    }
    return true;
}

static void write_weighted(const flagged_row *row, void *out)
{
    const fl_job *job = row->job;
    const void *weights = job->metric.term == FL_LARGEST ? NULL : job->metric.weights;
    for (const column *c = row->columns; c < row->columns + row->count; c++) {
        const extended weight = extend(entry_or_one(job, weights, c->k), 0);
        fl_write_real(job, fl_real_at(job, out, c->k),
                      ldexp(c->sum.total * weight.fraction, c->sum.exponent + weight.exponent));
    }
}

/* The gradient of a cosine is in proportion to the sums, and inversely so to the row as given. So
 * the kernel can finish it with both scaled to near 1. */
static void write_through_unit(const flagged_row *row, void *given, void *out)
{
    const fl_job *job = row->job;
    extended sum = {0, 0}, length = {0, 0};
    for (ptrdiff_t k = 0; k < row->count; k++) {
        const extended own = extend(fabs(row->columns[k].sum.total), row->columns[k].sum.exponent);
        const extended size = extend(fabs(entry(job, given, k)), 0);
        const extended share =
            extend(size.fraction * entry_or_one(job, job->metric.root_weights, k), size.exponent);
        sum = exceeds(own, sum) ? own : sum;
        length = exceeds(share, length) ? share : length;
    }
    for (ptrdiff_t k = 0; k < row->count; k++) {
        const extended_sum *own = &row->columns[k].sum;
        fl_write_real(job, fl_real_at(job, out, k),
                      ldexp(own->total, own->exponent - sum.exponent));
        fl_write_real(job, fl_real_at(job, given, k),
                      ldexp(entry(job, given, k), -length.exponent));
    }
    job->kernels->finish_gradient(&job->metric, row->x, given, out);
    for (ptrdiff_t k = 0; k < row->count; k++)
        fl_write_real(job, fl_real_at(job, out, k),
                      ldexp(entry(job, out, k), sum.exponent - length.exponent));
}

/* For cityblock within one set, the entry of an infinite coordinate. A tile lets each row meet
 * itself with a factor of 0, which here makes a NaN. */
static double sum_signs(const fl_job *job, const fl_matrix own[], ptrdiff_t i, ptrdiff_t k)
{
    const double x = entry(job, fl_row(&own[FL_X], i), k);
    /* From the next row on, the searches of all infinities together cover a column twice at most.
     */
    for (ptrdiff_t j = (i + 1) % job->n; j != i; j = j + 1 < job->n ? j + 1 : 0)
        if (isnan(x - entry(job, fl_row(&own[FL_Y], j), k)))
            return NAN;
    double total = 0;
    for (ptrdiff_t j = 0; j < job->n; j++)
        total += j == i ? 0 : grad_of(job, own[FL_GRAD], i, j);
    return total * copysign(entry_or_one(job, job->metric.weights, k), x);
}

static void recompute_row(const recomputation *plan, const fl_matrix own[], ptrdiff_t i,
                          fl_worker *worker)
{
    const fl_job *job = plan->job;
    const ptrdiff_t width = job->metric.width;
    const bool transformed = fl_scales_rows(&job->metric);
    void *out = fl_row(&own[FL_OUT], i);
    flagged_row row = {job, fl_row(&own[FL_X], i), fl_scratch(worker, plan->columns), 0};
    if (job->kernels->are_finite(out, width))
        return;
    for (ptrdiff_t k = 0; job->same_rows && job->metric.term == FL_ABS && k < width; k++)
        if (isinf(entry(job, row.x, k)) && isnan(entry(job, out, k)) && !fl_cancelled(worker))
            fl_write_real(job, fl_real_at(job, out, k), sum_signs(job, own, i, k));
    if (!job->kernels->are_finite(row.x, width) || !visit_partners(plan, own, i, NULL, worker))
        return;
    for (ptrdiff_t k = 0; k < width; k++)
        if (transformed || !isfinite(entry(job, out, k)))
            row.columns[row.count++] = (column){k, {0, 0, 0}};
    if (!visit_partners(plan, own, i, &row, worker))
        return;
    if (transformed) {
        const fl_matrix given = fl_submatrix(own[FL_GIVEN], i, 0);
        const fl_matrix room = fl_working_matrix(job, fl_scratch(worker, plan->given), 0);
        job->kernels->convert(&given, 1, width, &room);
        write_through_unit(&row, room.data, out);
    } else {
        write_weighted(&row, out);
    }
}

static void recompute_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const recomputation *plan = argument;
    const fl_job *job = plan->job;
    for (ptrdiff_t item = begin; item < end; item++) {
        fl_matrix own[FL_OPERANDS];
        fl_locate(&job->batch, item / job->m, job->operands, own);
        recompute_row(plan, own, item % job->m, worker);
    }
}

fl_status fl_recompute_gradient(fl_context *context, fl_job *job)
{
    const ptrdiff_t width = job->metric.width;
    if (job->metric.weights && !job->kernels->are_finite(job->metric.weights, width))
        return FL_OK;
    recomputation plan = {.job = job};
    fl_simplify_batch(&job->batch);
    fl_split_batch(&job->batch, FL_OUT, &plan.summed);
    size_t scratch_bytes = 0;
    plan.columns = fl_reserve(&scratch_bytes, width * (ptrdiff_t)sizeof(column));
    plan.given = fl_reserve(&scratch_bytes, width * job->kernels->size);
    const double cycles = (double)plan.summed.size * (double)(job->n * width) * COLUMN_CYCLES;
    return fl_parallel_for(context, &(fl_loop){recompute_task, &plan, job->batch.size * job->m,
                                               cycles, scratch_bytes});
}
