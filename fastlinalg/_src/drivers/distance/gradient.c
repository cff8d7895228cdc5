/* Gradients with respect to X. A thread owns a piece of the result and visits its partners in
 * order, so there are no atomics, and the bits are always the same. */
#include <string.h>

#include "drivers/distance/blocks.h"

enum { MOST_ROWS = 32 * FL_STRIP_ROWS, GATHERED_COLUMNS = 16, PIECES_PER_THREAD = 4 };
enum { FEWEST_COLUMNS = 256, MOST_COLUMNS = 4096 }; /* of a piece, if rows are cut */
enum { PAIRED_REALS = 2048 };                       /* in a step, so that they stay in cache */

typedef struct gradient {
    const fl_job *job;
    /* A row's partners: for each entry of `summed`, the axes on which X is broadcast, `partners`
     * rows of Y, `step` at a time. */
    fl_batch summed;
    ptrdiff_t partners, step, parts;
    void (*add)(const struct gradient *plan, const fl_job *job, const fl_block *block,
                fl_worker *worker);
    bool overwrites;         /* there is one step, which needs no zeros to add to */
    bool measure;            /* the distances are needed and not given */
    bool finish;             /* each piece applies the weights and the transform itself */
    ptrdiff_t rows, columns; /* of a piece */
    ptrdiff_t down, across;  /* pieces in a matrix */
    fl_tiling tiling;
    size_t factors, scales, panels, given;
} gradient;

/* Applies a function of reals to some rows, all at once if they abut. */
static void for_lines(const fl_job *job, void (*function)(const void *, ptrdiff_t, void *),
                      fl_matrix from, ptrdiff_t rows, fl_matrix to)
{
    const ptrdiff_t width = job->metric.width, bytes = width * job->kernels->size;
    const ptrdiff_t line = from.row_stride == bytes && to.row_stride == bytes ? rows : 1;
    for (ptrdiff_t i = 0; i < rows; i += line)
        function(fl_row(&from, i), line * width, fl_row(&to, i));
}

/* The pairs lie along the block's rows, or else along its columns, all with the one row of X. */
static void add_paired(const gradient *plan, const fl_job *job, const fl_block *block,
                       fl_worker *worker)
{
    const fl_matrix *operands = block->operands;
    const ptrdiff_t first = block->i + block->j, count = block->rows * block->columns;
    const ptrdiff_t width = job->metric.width;
    const fl_matrix out = fl_from(operands[FL_OUT], block->i, 0);
    const fl_matrix room = fl_working_matrix(job, fl_scratch(worker, plan->panels), width);
    const fl_gradient_block pairs = {
        .x = fl_from(operands[FL_X], first, 0),
        .y = fl_from(operands[FL_Y], first, 0),
        .out = plan->overwrites ? out : room,
        .rows = count,
        .factors = fl_scratch(worker, plan->factors),
        .scales = operands[FL_DIST].data ? fl_scratch(worker, plan->scales) : NULL};
    for (int op = FL_GRAD; op <= FL_DIST && operands[op].data; op++) {
        const fl_matrix from = fl_from(operands[op], first, 0);
        const fl_matrix to =
            fl_working_matrix(job, op == FL_GRAD ? pairs.factors : pairs.scales, 1);
        job->kernels->load(&from, count, 1, &to);
    }
    job->kernels->pair_gradients(&job->metric, &pairs);
    if (plan->overwrites)
        return;
    fl_fold_rows(job->kernels, room.data, block->columns, width);
    for_lines(job, job->kernels->add_reals, room, block->rows, out);
}

/* Copies a block's entries from an array over pairs. */
static void gather(const fl_job *job, fl_matrix pairs, const fl_block *block, fl_matrix to)
{
    if (!job->same_rows) {
        pairs = fl_from(pairs, block->i, block->j);
        job->kernels->load(&pairs, block->rows, block->columns, &to);
        return;
    }
    /* Right of the diagonal the condensed array holds rows, and below it the same as columns. */
    const ptrdiff_t bottom = block->i + block->rows, right = block->j + block->columns;
    for (ptrdiff_t i = block->i; i < fl_min(bottom, right); i++) {
        const ptrdiff_t j = fl_max(block->j, i + 1);
        const fl_matrix from = fl_from(pairs, 0, fl_condensed(job->n, i, j));
        const fl_matrix row = fl_from(to, i - block->i, j - block->j);
        job->kernels->load(&from, 1, right - j, &row);
        if (i >= block->j)
            fl_put(job, fl_from(to, i - block->i, i - block->j).data, 0);
    }
    for (ptrdiff_t left = block->j; left < fl_min(right, bottom - 1); left += GATHERED_COLUMNS) {
        const ptrdiff_t end = fl_min(left + GATHERED_COLUMNS, fl_min(right, bottom - 1));
        /* Whole columns are lined up first, so that they can be transposed by vectors. */
        double room[GATHERED_COLUMNS * MOST_ROWS];
        const bool whole = end <= block->i;
        const fl_matrix target = fl_from(to, 0, left - block->j);
        const fl_matrix lines =
            whole ? fl_working_matrix(job, room, MOST_ROWS) : fl_transposed_matrix(target);
        for (ptrdiff_t j = left; j < end; j++) {
            const ptrdiff_t i = fl_max(block->i, j + 1);
            const fl_matrix from = fl_from(pairs, 0, fl_condensed(job->n, j, i));
            const fl_matrix line = fl_from(lines, j - left, i - block->i);
            job->kernels->load(&from, 1, bottom - i, &line);
        }
        if (whole) {
            const fl_matrix columns = fl_transposed_matrix(lines);
            job->kernels->load(&columns, block->rows, end - left, &target);
        }
    }
}

static void add_all_pairs(const gradient *plan, const fl_job *job, const fl_block *block,
                          fl_worker *worker)
{
    const fl_matrix *operands = block->operands;
    const fl_gradient_block share = {.x = fl_from(operands[FL_X], block->i, 0),
                                     .y = fl_from(operands[FL_Y], block->j, 0),
                                     .out = fl_from(operands[FL_OUT], block->i, 0),
                                     .rows = block->rows,
                                     .count = block->columns,
                                     .factors = fl_scratch(worker, plan->factors),
                                     .scales = fl_scratch(worker, plan->scales),
                                     .panels = fl_scratch(worker, plan->panels)};
    const fl_matrix factors = fl_working_matrix(job, share.factors, FL_GRADIENT_STRIDE);
    const fl_matrix scales = fl_working_matrix(job, share.scales, FL_GRADIENT_STRIDE);
    gather(job, operands[FL_GRAD], block, factors);
    if (plan->measure)
        fl_measure_block(&plan->tiling, block, scales, worker);
    else if (operands[FL_DIST].data)
        gather(job, operands[FL_DIST], block, scales);

    for (ptrdiff_t i = 0; i < block->rows; i++) {
        /* Any of a row's pairs may have to be added apart, as all would after a stopped measure. */
        if (block->columns * job->metric.width > FL_POLL_TERMS && fl_cancelled(worker))
            return;
        job->kernels->weigh(&job->metric, &share, i,
                            &(fl_weighing){fl_row(&factors, i), fl_row(&scales, i), 0});
    }
    fl_clear_spare_rows(job, &share);
    for (ptrdiff_t start = 0; start < job->metric.width; start += FL_GRADIENT_DEPTH) {
        if (block->rows * block->columns > 256 && fl_cancelled(worker))
            return;
        job->kernels->add_block_gradient(&job->metric, &share, start);
    }
}

static void add_part(const gradient *plan, const fl_job *job, const fl_block *block,
                     fl_worker *worker)
{
    (void)plan, (void)worker;
    for_lines(job, job->kernels->add_reals, fl_from(block->operands[FL_GRAD], block->i, 0),
              block->rows, fl_from(block->operands[FL_OUT], block->i, 0));
}

static void add_partners(const gradient *plan, const fl_job *job, const fl_matrix own[],
                         fl_block block, ptrdiff_t part, fl_worker *worker)
{
    for (ptrdiff_t i = block.i; i < block.i + block.rows && !plan->overwrites; i++)
        memset(fl_row(&own[FL_OUT], i), 0, (size_t)(job->metric.width * job->kernels->size));
    const ptrdiff_t each = fl_ceil_div(plan->partners, plan->step),
                    steps = plan->summed.size * each;
    const ptrdiff_t share = fl_ceil_div(steps, plan->parts);
    fl_matrix operands[FL_OPERANDS];
    block.operands = operands;
    for (ptrdiff_t step = part * share; step < fl_min(steps, (part + 1) * share); step++) {
        if (step % 16 == 15 && fl_cancelled(worker))
            return;
        fl_locate(&plan->summed, step / each, own, operands);
        block.j = step % each * plan->step;
        block.columns = fl_min(plan->step, plan->partners - block.j);
        plan->add(plan, job, &block, worker);
    }
}

static void finish_rows(const gradient *plan, const fl_job *job, const fl_block *block,
                        fl_worker *worker)
{
    const fl_metric *metric = &job->metric;
    const fl_matrix *operands = block->operands;
    const fl_matrix room = fl_working_matrix(job, fl_scratch(worker, plan->given), 0);
    for (ptrdiff_t i = block->i; i < block->i + block->rows; i++) {
        if (metric->transform != FL_AS_IS) {
            const fl_matrix given = fl_from(operands[FL_GIVEN], i, 0);
            job->kernels->load(&given, 1, metric->columns, &room);
        }
        job->kernels->finish_gradient(metric, fl_row(&operands[FL_X], i), room.data,
                                      fl_row(&operands[FL_OUT], i));
    }
}

/* Given the distances, each column's gradient is its own, so some columns are a job like any. */
static void narrow(const gradient *plan, ptrdiff_t left, fl_job *job, fl_matrix own[])
{
    const fl_metric *whole = &plan->job->metric;
    job->metric.width = fl_min(plan->columns, whole->width - left);
    job->metric.weights = whole->weights ? fl_at(job, whole->weights, left) : NULL;
    const fl_operand of_rows[] = {FL_X, plan->add == add_part ? FL_GRAD : FL_Y, FL_OUT, FL_Y_OUT};
    for (size_t k = 0; k < sizeof of_rows / sizeof *of_rows; k++)
        if (own[of_rows[k]].data)
            own[of_rows[k]].data += left * job->kernels->size;
}

static void pieces_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const gradient *plan = argument;
    fl_job job = *plan->job;
    const ptrdiff_t part_reals = job.batch.size * job.m * job.metric.width;
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t row = item / plan->across, entry = row / plan->down;
        const ptrdiff_t part = entry / job.batch.size;
        fl_matrix own[FL_OPERANDS];
        fl_locate(&job.batch, entry % job.batch.size, job.operands, own);
        own[FL_OUT].data = fl_at(&job, own[FL_OUT].data, part * part_reals);
        narrow(plan, item % plan->across * plan->columns, &job, own);

        fl_block block = {.operands = own, .i = row % plan->down * plan->rows};
        block.rows = fl_min(plan->rows, job.m - block.i);
        if (plan->add)
            add_partners(plan, &job, own, block, part, worker);
        if (plan->finish)
            finish_rows(plan, &job, &block, worker);
        if (own[FL_Y_OUT].data)
            for_lines(&job, job.kernels->negate_reals, fl_from(own[FL_OUT], block.i, 0), block.rows,
                      fl_from(own[FL_Y_OUT], block.i, 0));
    }
}

static fl_status for_pieces(fl_context *context, gradient *plan, double row_cycles,
                            size_t scratch_bytes)
{
    const fl_job *job = plan->job;
    const ptrdiff_t width = job->metric.width;
    const bool transformed = job->metric.transform != FL_AS_IS;
    plan->down = fl_ceil_div(job->m, plan->rows);
    plan->across = fl_ceil_div(width, plan->columns);
    /* A transform takes whole rows, and so a loop of its own if they were cut. */
    const bool finish_later = transformed && plan->parts == 1 && plan->across > 1;
    plan->finish = (job->metric.weights || transformed) && plan->parts == 1 && !finish_later;
    if (plan->finish && transformed)
        plan->given = fl_reserve(&scratch_bytes, width * job->kernels->size);

    const ptrdiff_t cuts = plan->parts * plan->across;
    const fl_status status = fl_parallel_for(
        context, &(fl_loop){pieces_task, plan, job->batch.size * plan->down * cuts,
                            (double)plan->rows * row_cycles / (double)cuts, scratch_bytes});
    if (status != FL_OK || !finish_later)
        return status;
    return for_pieces(context, &(gradient){.job = job, .parts = 1, .rows = 1, .columns = width},
                      4 * fl_read_cycles(job), 0);
}

static void split_off_sums(fl_job *job, gradient *plan)
{
    plan->job = job;
    fl_simplify_batch(&job->batch);
    fl_split_batch(&job->batch, FL_OUT, &plan->summed);
}

/* For the jobs that make one pass over their rows: returns how many of those fill a step. */
static ptrdiff_t plan_one_pass(gradient *plan)
{
    plan->partners = plan->step = 1;
    plan->columns = fl_min(plan->job->metric.width, MOST_COLUMNS);
    return fl_min(FL_GRADIENT_COUNT, fl_ceil_div(PAIRED_REALS, plan->columns));
}

fl_status fl_paired_gradient(fl_context *context, fl_job *job, ptrdiff_t parts)
{
    gradient plan = {.add = add_paired, .parts = parts};
    split_off_sums(job, &plan);
    const ptrdiff_t most = plan_one_pass(&plan), partners = plan.summed.size;
    job->m = 1;
    if (job->batch.size >= fl_min(partners, 64)) {
        job->m = fl_take_rows(&job->batch, job->operands);
    } else {
        plan.partners = fl_take_rows(&plan.summed, job->operands);
        plan.step = most;
    }
    plan.rows = fl_min(job->m, most);
    plan.overwrites = partners == 1 && parts == 1;

    size_t scratch_bytes = 0;
    const ptrdiff_t bytes = most * job->kernels->size;
    plan.factors = fl_reserve(&scratch_bytes, bytes);
    plan.scales = fl_reserve(&scratch_bytes, bytes);
    plan.panels = fl_reserve(&scratch_bytes, plan.overwrites ? 0 : bytes * plan.columns);
    const double pair_cycles = 10 + 3 * fl_read_cycles(job) + fl_pair_cycles(job);
    return for_pieces(context, &plan, (double)partners * pair_cycles, scratch_bytes);
}

fl_status fl_join_gradient(fl_context *context, fl_job *job)
{
    gradient plan = {.add = add_part, .parts = 1};
    split_off_sums(job, &plan);
    plan.rows = fl_min(job->m, plan_one_pass(&plan));
    return for_pieces(context, &plan, 20 + (double)(plan.summed.size * job->metric.width), 0);
}

fl_status fl_all_pairs_gradient(fl_context *context, fl_job *job, ptrdiff_t parts)
{
    gradient plan = {
        .add = add_all_pairs, .partners = job->n, .step = FL_GRADIENT_COUNT, .parts = parts};
    split_off_sums(job, &plan);
    plan.measure = fl_slope_needs_distance(&job->metric) && !job->operands[FL_DIST].data;
    const double row_cycles =
        (double)plan.summed.size *
        (100 + 4 * fl_read_cycles(job) + (double)job->n * (4 + 2 * fl_pair_cycles(job)));
    const int threads = fl_threads_for(context, (double)(job->batch.size * job->m) * row_cycles);
    const ptrdiff_t wanted =
        fl_ceil_div(threads > 1 ? threads * PIECES_PER_THREAD : 1, job->batch.size * parts);

    /* Every block of rows reads all of Y, so long rows are cut before blocks are made smaller. */
    const ptrdiff_t width = job->metric.width;
    const ptrdiff_t cuts = fl_ceil_div(wanted, fl_ceil_div(job->m, MOST_ROWS));
    const ptrdiff_t columns =
        fl_min(fl_max(fl_ceil_div(width, cuts), FEWEST_COLUMNS), MOST_COLUMNS);
    plan.columns = plan.measure ? width : fl_round_up(columns, FL_GRADIENT_DEPTH);
    const ptrdiff_t share = fl_ceil_div(job->m * fl_ceil_div(width, plan.columns), wanted);
    plan.rows = fl_round_up(fl_min(fl_min(share, job->m), MOST_ROWS), FL_STRIP_ROWS);

    size_t scratch_bytes = 0;
    const ptrdiff_t row_bytes = FL_GRADIENT_STRIDE * job->kernels->size;
    plan.factors = fl_reserve(&scratch_bytes, plan.rows * row_bytes);
    plan.scales = fl_reserve(&scratch_bytes, plan.rows * row_bytes);
    plan.panels = fl_reserve(&scratch_bytes, FL_GRADIENT_DEPTH * row_bytes);
    if (plan.measure)
        plan.tiling = fl_plan_tiling(job, plan.rows, FL_GRADIENT_COUNT, &scratch_bytes);
    return for_pieces(context, &plan, row_cycles, scratch_bytes);
}
