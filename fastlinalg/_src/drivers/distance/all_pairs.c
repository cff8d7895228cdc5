/* pdist and cdist: cutting the pairs into blocks for the threads. */
#include "drivers/distance/blocks.h"

enum { BLOCKS_PER_THREAD = 6, FEWEST_ROWS = 4 * FL_STRIP_ROWS };

typedef struct {
    fl_tiling tiling;
    ptrdiff_t across, blocks; /* of one matrix */
} grid;

static void blocks_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const grid *plan = argument;
    const fl_tiling *tiling = &plan->tiling;
    const fl_job *job = tiling->job;
    fl_matrix operands[FL_OPERANDS];
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t place = item % plan->blocks;
        fl_block block = {.operands = operands,
                          .i = place / plan->across * tiling->rows,
                          .j = place % plan->across * tiling->columns,
                          .triangle = job->same_rows};
        block.rows = fl_min(tiling->rows, job->m - block.i);
        block.columns = fl_min(tiling->columns, job->n - block.j);
        if (block.triangle && block.j + block.columns <= block.i + 1)
            continue;
        fl_locate(&job->batch, item / plan->blocks, job->operands, operands);
        const fl_matrix out = operands[FL_OUT];
        fl_measure_block(tiling, &block, block.triangle ? out : fl_from(out, block.i, block.j),
                         worker);
    }
}

/* The length of equal pieces, at most `most` long, in multiples of `unit`. */
static ptrdiff_t even_piece(ptrdiff_t length, ptrdiff_t most, ptrdiff_t unit)
{
    return fl_min(length, fl_round_up(fl_ceil_div(length, fl_ceil_div(length, most)), unit));
}

fl_status fl_all_pairs(fl_context *context, fl_job *job)
{
    fl_simplify_batch(&job->batch);
    if (job->batch.size == 0 || job->m == 0 || job->n == 0)
        return FL_OK;
    const double share = job->same_rows ? 0.5 : 1, entries = (double)job->batch.size;
    const double pairs = share * (double)job->m * (double)job->n;
    const double cycles = pairs * fl_pair_cycles(job) + 40.0 * (double)job->m + 300;
    const int threads = fl_threads_for(context, entries * cycles);

    /* Smaller blocks pack their rows more often, so shrink them only to feed the threads. */
    const ptrdiff_t tile = job->kernels->tile_columns;
    ptrdiff_t rows = even_piece(job->m, FL_BLOCK_ROWS, FL_STRIP_ROWS);
    ptrdiff_t columns = even_piece(job->n, fl_block_columns(job), tile);
    while (threads > 1 &&
           entries * pairs < (double)(rows * columns * threads * BLOCKS_PER_THREAD)) {
        if (columns > tile && (2 * columns > rows || rows <= FEWEST_ROWS))
            columns = fl_round_up(fl_ceil_div(columns, 2), tile);
        else if (rows > FEWEST_ROWS)
            rows = fl_round_up(fl_ceil_div(rows, 2), FL_STRIP_ROWS);
        else
            break;
    }

    size_t scratch_bytes = 0;
    grid plan = {fl_plan_tiling(job, rows, columns, &scratch_bytes), fl_ceil_div(job->n, columns),
                 0};
    plan.blocks = plan.across * fl_ceil_div(job->m, rows);
    return fl_parallel_for(context, &(fl_loop){blocks_task, &plan, job->batch.size * plan.blocks,
                                               cycles / (double)plan.blocks, scratch_bytes});
}
