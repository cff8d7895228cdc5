/* Gradients with respect to X. A thread owns rows of the result and visits their partners in
 * order, so there are no atomics and no copies of the result, and the bits are always the same. */
#include <string.h>

#include "drivers/distance/blocks.h"

enum { MOST_ROWS = 32 * FL_STRIP_ROWS, GATHERED_COLUMNS = 16, BLOCKS_PER_THREAD = 4 };

typedef struct gradient {
    const fl_job *job;
    fl_batch summed;        /* the axes on which X is broadcast */
    ptrdiff_t rows, blocks; /* of X: in a block, and blocks in a matrix */
    void (*add)(const struct gradient *plan, const fl_matrix operands[], ptrdiff_t i,
                ptrdiff_t rows, fl_worker *worker);
    bool measure; /* the distances are needed and not given */
    fl_tiling tiling;
    size_t factors, scales, panels, given;
} gradient;

static void add_paired(const gradient *plan, const fl_matrix operands[], ptrdiff_t first,
                       ptrdiff_t rows, fl_worker *worker)
{
    const fl_job *job = plan->job;
    const fl_matrix grads = fl_working_matrix(job, fl_scratch(worker, plan->factors), 1);
    const fl_matrix dists = fl_working_matrix(job, fl_scratch(worker, plan->scales), 1);
    const fl_matrix grad = fl_from(operands[FL_GRAD], first, 0);
    job->kernels->load(&grad, rows, 1, &grads);
    if (operands[FL_DIST].data) {
        const fl_matrix dist = fl_from(operands[FL_DIST], first, 0);
        job->kernels->load(&dist, rows, 1, &dists);
    }
    for (ptrdiff_t i = 0; i < rows; i++)
        job->kernels->add_pair_gradient(&job->metric, fl_row(&operands[FL_X], first + i),
                                        fl_row(&operands[FL_Y], first + i),
                                        fl_get(job, fl_row(&grads, i)),
                                        operands[FL_DIST].data ? fl_get(job, fl_row(&dists, i)) : 0,
                                        fl_row(&operands[FL_OUT], first + i));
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

static void add_all_pairs(const gradient *plan, const fl_matrix operands[], ptrdiff_t first,
                          ptrdiff_t rows, fl_worker *worker)
{
    const fl_job *job = plan->job;
    char *scratch = worker->scratch;
    const fl_matrix factors = fl_working_matrix(job, scratch + plan->factors, FL_GRADIENT_STRIDE);
    const fl_matrix scales = fl_working_matrix(job, scratch + plan->scales, FL_GRADIENT_STRIDE);
    fl_block block = {.operands = operands, .i = first, .rows = rows};
    for (; block.j < job->n; block.j += block.columns) {
        block.columns = fl_min(FL_GRADIENT_COUNT, job->n - block.j);
        gather(job, operands[FL_GRAD], &block, factors);
        if (plan->measure)
            fl_measure_block(&plan->tiling, &block, scales, worker);
        else if (operands[FL_DIST].data)
            gather(job, operands[FL_DIST], &block, scales);

        const fl_gradient_block share = {.x = fl_from(operands[FL_X], first, 0),
                                         .y = fl_from(operands[FL_Y], block.j, 0),
                                         .out = fl_from(operands[FL_OUT], first, 0),
                                         .rows = rows,
                                         .count = block.columns,
                                         .factors = factors.data,
                                         .scales = scales.data,
                                         .panels = scratch + plan->panels};
        for (ptrdiff_t i = 0; i < rows; i++)
            job->kernels->weigh(&job->metric, &share, i,
                                &(fl_weighing){fl_row(&factors, i), fl_row(&scales, i), 0});
        fl_clear_spare_rows(job, &share);
        for (ptrdiff_t start = 0; start < job->metric.width; start += FL_GRADIENT_DEPTH) {
            if (job->n * job->metric.width > 1024 && fl_cancelled(worker))
                return;
            job->kernels->add_block_gradient(&job->metric, &share, start);
        }
    }
}

static void add_part(const gradient *plan, const fl_matrix operands[], ptrdiff_t first,
                     ptrdiff_t rows, fl_worker *worker)
{
    (void)worker;
    plan->job->kernels->add_reals(fl_row(&operands[FL_GRAD], first), rows * plan->job->metric.width,
                                  fl_row(&operands[FL_OUT], first));
}

static void finish_rows(const gradient *plan, const fl_matrix operands[], ptrdiff_t first,
                        ptrdiff_t rows, fl_worker *worker)
{
    const fl_job *job = plan->job;
    const fl_metric *metric = &job->metric;
    const fl_matrix room = fl_working_matrix(job, fl_scratch(worker, plan->given), 0);
    for (ptrdiff_t i = first; i < first + rows; i++) {
        if (metric->transform != FL_AS_IS) {
            const fl_matrix given = fl_from(operands[FL_GIVEN], i, 0);
            job->kernels->load(&given, 1, metric->columns, &room);
        }
        job->kernels->finish_gradient(metric, fl_row(&operands[FL_X], i), room.data,
                                      fl_row(&operands[FL_OUT], i));
    }
}

static void rows_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const gradient *plan = argument;
    const fl_job *job = plan->job;
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t first = item % plan->blocks * plan->rows;
        const ptrdiff_t rows = fl_min(plan->rows, job->m - first);
        fl_matrix own[FL_OPERANDS], operands[FL_OPERANDS];
        fl_locate(&job->batch, item / plan->blocks, job->operands, own);
        for (ptrdiff_t i = first; i < first + rows; i++)
            memset(fl_row(&own[FL_OUT], i), 0, (size_t)(job->metric.width * job->kernels->size));
        for (ptrdiff_t entry = 0; entry < plan->summed.size; entry++) {
            if (entry % 16 == 15 && fl_cancelled(worker))
                return;
            fl_locate(&plan->summed, entry, own, operands);
            plan->add(plan, operands, first, rows, worker);
        }
        if (job->metric.weights || job->metric.transform != FL_AS_IS)
            finish_rows(plan, own, first, rows, worker);
    }
}

static void split_off_sums(fl_job *job, gradient *plan)
{
    plan->job = job;
    fl_simplify_batch(&job->batch);
    fl_split_batch(&job->batch, FL_OUT, &plan->summed);
}

static fl_status for_rows(fl_context *context, gradient *plan, double row_cycles,
                          size_t scratch_bytes)
{
    const fl_job *job = plan->job;
    const bool transformed = job->metric.transform != FL_AS_IS;
    plan->blocks = fl_ceil_div(job->m, plan->rows);
    plan->given =
        fl_reserve(&scratch_bytes, transformed ? job->metric.columns * job->kernels->size : 0);
    return fl_parallel_for(context, &(fl_loop){rows_task, plan, job->batch.size * plan->blocks,
                                               (double)plan->rows * row_cycles, scratch_bytes});
}

fl_status fl_paired_gradient(fl_context *context, fl_job *job)
{
    gradient plan = {.add = add_paired};
    split_off_sums(job, &plan);
    job->m = fl_take_rows(job);
    plan.rows = fl_min(job->m, 1 + 4096 / job->metric.width);

    size_t scratch_bytes = 0;
    plan.factors = fl_reserve(&scratch_bytes, plan.rows * job->kernels->size);
    plan.scales = fl_reserve(&scratch_bytes, plan.rows * job->kernels->size);
    const double pair_cycles = 20 + 3 * fl_read_cycles(job) + fl_pair_cycles(job);
    return for_rows(context, &plan, (double)plan.summed.size * pair_cycles, scratch_bytes);
}

fl_status fl_join_gradient(fl_context *context, fl_job *job)
{
    gradient plan = {.add = add_part, .rows = fl_min(job->m, 1 + 4096 / job->metric.width)};
    split_off_sums(job, &plan);
    return for_rows(context, &plan, 20 + (double)(plan.summed.size * job->metric.width), 0);
}

fl_status fl_all_pairs_gradient(fl_context *context, fl_job *job)
{
    gradient plan = {.add = add_all_pairs};
    split_off_sums(job, &plan);
    plan.measure = fl_slope_needs_distance(&job->metric) && !job->operands[FL_DIST].data;
    const double row_cycles =
        (double)plan.summed.size * (100 + (double)job->n * (4 + 2 * fl_pair_cycles(job)));
    const int threads = fl_threads_for(context, (double)(job->batch.size * job->m) * row_cycles);
    const ptrdiff_t share =
        fl_ceil_div(job->batch.size * job->m, threads > 1 ? threads * BLOCKS_PER_THREAD : 1);
    plan.rows = fl_round_up(fl_min(fl_min(share, job->m), MOST_ROWS), FL_STRIP_ROWS);

    size_t scratch_bytes = 0;
    const ptrdiff_t row_bytes = FL_GRADIENT_STRIDE * job->kernels->size;
    plan.factors = fl_reserve(&scratch_bytes, plan.rows * row_bytes);
    plan.scales = fl_reserve(&scratch_bytes, plan.rows * row_bytes);
    plan.panels = fl_reserve(&scratch_bytes, FL_GRADIENT_DEPTH * row_bytes);
    if (plan.measure)
        plan.tiling = fl_plan_tiling(job, plan.rows, FL_GRADIENT_COUNT, &scratch_bytes);
    return for_rows(context, &plan, row_cycles, scratch_bytes);
}
