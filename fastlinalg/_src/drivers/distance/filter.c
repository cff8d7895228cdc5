/* The filter of an exhaustive search: by tiles, or for few queries pair by pair. */
#include "drivers/distance/filter.h"

#include <float.h>
#include <math.h>

FL_DECLARE_VARIANTS(fl_narrow_sums *, fl_narrow_sums_f32);

static bool is_small_integer(fl_element element)
{
    return fl_element_size(element) <= 2 && fl_native(element) != FL_FLOAT16;
}

/* Where sums are exact, ties need not pass; integer data can have very many. */
static bool has_exact_sums(const fl_job *job, bool narrows)
{
    const fl_term term = job->metric.term;
    if (term == FL_LARGEST)
        return !narrows || (is_small_integer(job->operands[FL_X].element) &&
                            is_small_integer(job->operands[FL_Y].element));
    return !job->metric.weights &&
           (term == FL_UNEQUAL || term == FL_DIFFERENT || fl_counts_bits(term));
}

static fl_job filter_job(const fl_job *job)
{
    const fl_shortcut *shortcut = job->shortcut;
    fl_job own = *job;
    if (!shortcut)
        return own;
    own.operands[FL_X] = job->operands[FL_TILE_X];
    own.operands[FL_Y] = job->operands[FL_TILE_Y];
    for (int axis = 0; axis < job->batch.axes; axis++) {
        own.batch.strides[axis][FL_X] = job->batch.strides[axis][FL_TILE_X];
        own.batch.strides[axis][FL_Y] = job->batch.strides[axis][FL_TILE_Y];
    }
    if (shortcut->narrow) {
        own.metric = *shortcut->narrow;
        own.kernels = fl_distance_kernels_for(job->isa, true);
        own.plan.raw_x = own.plan.raw_y = true;
    }
    if (shortcut->slack == 0)
        own.shortcut = NULL;
    return own;
}

double fl_filter_cycles(const fl_job *job)
{
    const bool narrows = job->shortcut && job->shortcut->narrow;
    const double cycles = job->plan.method == FL_BY_STREAM ? fl_read_cycles(job) : 0;
    return (cycles + fl_pair_cycles(job)) / (narrows ? 2 : 1);
}

void fl_plan_filter(fl_filter *filter, const fl_job *job, ptrdiff_t rows, ptrdiff_t columns,
                    size_t *scratch_bytes)
{
    static fl_narrow_sums *const *const narrow_sums[FL_ISA_COUNT] = FL_VARIANTS(fl_narrow_sums_f32);
    const fl_job *own = &filter->job;
    filter->job = filter_job(job);
    filter->tiling = fl_plan_tiling(own, rows, columns, scratch_bytes);
    fl_allow_flushing(&filter->tiling);
    if (own->shortcut && own->shortcut->quantized)
        filter->quantized = fl_plan_quantized(&filter->tiling, scratch_bytes);
    filter->ready_x = fl_reserve(scratch_bytes, own->plan.raw_x * rows * fl_room_of(&own->metric) *
                                                    own->kernels->size);

    const fl_matrix *y = &own->operands[FL_Y];
    const bool narrows = own->metric.single && !job->metric.single;
    const bool reads_narrow = own->plan.method == FL_BY_STREAM &&
                              fl_has_narrow_sums(&own->metric, y) &&
                              (own->plan.raw_y || own->metric.transform == FL_AS_IS) &&
                              (y->element != FL_FLOAT32 || filter->tiling.stream.y_working);
    filter->narrow_sums = reads_narrow ? *narrow_sums[job->isa] : NULL;
    filter->scale = job->shortcut ? job->shortcut->scale : 1;
    filter->is_own = !narrows && !job->metric.form && filter->scale == 1;
    filter->is_exact = has_exact_sums(job, narrows);
    filter->rounding = job->shortcut ? job->shortcut->rounding : 0;

    /* Ten times the promised accuracy, and for a cosine four times. */
    const double unpaired =
        reads_narrow * FLT_EPSILON * (double)(own->metric.width / own->kernels->lanes);
    filter->relative_margin = 1 + (own->metric.single ? 1e-4 : 1e-11) + unpaired;
    filter->absolute_margin = own->metric.single ? FLT_MIN : DBL_MIN;
    if (own->metric.combine == FL_HALF && (narrows || reads_narrow))
        filter->absolute_margin = 4e-5 + unpaired;
}

/* The largest value that exact sums can give for a distance below the bound. */
static double exact_limit(const fl_filter *filter, double bound)
{
    const fl_metric *metric = &filter->job.metric;
    if (!metric->single)
        return nextafter(bound, 0);
    if (metric->combine == FL_FRACTION && !filter->is_own) {
        const double count = round(bound * metric->total);
        return (count + (count / metric->total < bound ? 0.5 : -0.5)) / metric->total;
    }
    return (float)bound < bound ? (float)bound : nextafterf((float)bound, 0);
}

static double raised(double base, double power)
{
    return power == 1 ? base : power == 2 ? base * base : pow(base, power);
}

double fl_filter_limit(const fl_filter *filter, double bound)
{
    const fl_metric *metric = &filter->job.metric;
    if (bound == 0)
        return -INFINITY;
    if (filter->is_exact)
        return exact_limit(filter, bound);
    if (filter->rounding > 0) /* by the triangle inequality, which holds for the norm */
        bound = raised(raised(bound, metric->root / metric->p) + filter->rounding,
                       metric->p / metric->root);
    const double widened =
        (bound * filter->relative_margin + filter->absolute_margin) * filter->scale;
    return raised(widened, metric->root) * filter->relative_margin +
           (metric->single ? FLT_MIN : DBL_MIN);
}

/* Each row's own sum from the shortcut's centre. */
static void take_norms(const fl_job *job, fl_matrix rows, ptrdiff_t count, void *norms)
{
    const void *centre = job->shortcut->centre;
    const fl_term term = !centre ? FL_PRODUCT : job->metric.term == FL_ABS ? FL_ABS : FL_SQUARE;
    const fl_metric plain = {.width = job->metric.width};
    const fl_matrix origin = fl_working_matrix(job, (void *)centre, 0);
    for (ptrdiff_t i = 0; i < count; i += FL_STREAM_PAIRS) {
        const fl_matrix some = fl_submatrix(rows, i, 0);
        job->kernels->sum_pairs(&plain, term, &some, centre ? &origin : &some,
                                fl_min(FL_STREAM_PAIRS, count - i), fl_real_at(job, norms, i), 0);
    }
}

fl_filter_block fl_filter_queries(const fl_filter *filter, const fl_matrix operands[], ptrdiff_t i,
                                  ptrdiff_t rows, fl_worker *worker)
{
    const fl_job *job = &filter->job;
    const bool has_own_rows = operands[FL_TILE_X].data != NULL;
    fl_matrix x = fl_submatrix(operands[has_own_rows ? FL_TILE_X : FL_X], i, 0);
    if (job->plan.raw_x)
        x = fl_ready_rows(&filter->tiling.stream, FL_X, x, rows,
                          fl_scratch(worker, filter->ready_x), worker);
    if (job->shortcut)
        take_norms(job, x, rows, fl_scratch(worker, filter->tiling.x_sizes));
    if (job->shortcut && job->shortcut->quantized)
        fl_quantize_queries(&filter->quantized, x, rows, worker);
    return (fl_filter_block){.x = x, .rows = rows};
}

void fl_filter_rows(const fl_filter *filter, fl_filter_block *block, const fl_matrix operands[],
                    ptrdiff_t j, ptrdiff_t columns)
{
    block->y = fl_submatrix(operands[operands[FL_TILE_Y].data ? FL_TILE_Y : FL_Y], j, 0);
    block->columns = columns;
    block->y_is_ready = !filter->job.plan.raw_y;
}

void fl_ready_filter_rows(const fl_filter *filter, fl_filter_block *block, fl_worker *worker)
{
    const fl_tiling *tiling = &filter->tiling;
    if (!block->y_is_ready)
        block->y = fl_ready_rows(&tiling->stream, FL_Y, block->y, block->columns,
                                 fl_scratch(worker, tiling->ready_y), worker);
    block->y_is_ready = true;
}

static void run_by_pairs(const fl_filter *filter, const fl_filter_block *block, fl_sink *sink,
                         void *argument, fl_worker *worker)
{
    const fl_job *job = &filter->job;
    const fl_metric *metric = &job->metric;
    void *sums = fl_scratch(worker, filter->tiling.sums);
    for (ptrdiff_t i = 0; i < block->rows; i++) {
        const fl_matrix x = fl_repeated_row(block->x, i);
        fl_run run = {
            .sums = sums, .plane = block->columns, .count = block->columns, .floor = metric->floor};
        if (filter->narrow_sums)
            filter->narrow_sums(metric, fl_row(&x, 0), &block->y, run.count, sums);
        for (ptrdiff_t j = 0; !filter->narrow_sums && j < run.count; j += FL_STREAM_PAIRS) {
            const fl_matrix y = fl_submatrix(block->y, j, 0);
            job->kernels->sum_pairs(metric, metric->term, &x, &y,
                                    fl_min(FL_STREAM_PAIRS, run.count - j),
                                    fl_real_at(job, sums, j), run.plane);
        }
        sink(argument, i, 0, &run);
    }
}

void fl_run_filter(const fl_filter *filter, fl_filter_block *block, fl_sink *sink, void *argument,
                   fl_worker *worker)
{
    const fl_job *job = &filter->job;
    const fl_tiling *tiling = &filter->tiling;
    if (!filter->narrow_sums)
        fl_ready_filter_rows(filter, block, worker);
    if (job->plan.method == FL_BY_STREAM) {
        run_by_pairs(filter, block, sink, argument, worker);
        return;
    }
    fl_matrix operands[FL_OPERANDS];
    operands[FL_X] = operands[FL_TILE_X] = block->x;
    operands[FL_Y] = operands[FL_TILE_Y] = block->y;
    operands[FL_X_NORMS] = fl_working_matrix(job, fl_scratch(worker, tiling->x_sizes), 1);
    operands[FL_Y_NORMS] = fl_working_matrix(job, fl_scratch(worker, tiling->y_sizes), 1);
    if (job->shortcut)
        take_norms(job, block->y, block->columns, operands[FL_Y_NORMS].data);
    const fl_pair_block pairs = {
        .operands = operands, .rows = block->rows, .columns = block->columns};
    if (job->shortcut && job->shortcut->quantized)
        fl_sum_quantized(&filter->quantized, block->rows, block->y, block->columns, sink, argument,
                         worker);
    else
        fl_sum_block(tiling, &pairs, sink, argument, worker);
}
