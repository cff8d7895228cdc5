/* pdist and cdist: cutting the pairs into blocks for the threads. */
#include "drivers/distance/blocks.h"

enum { BLOCKS_PER_THREAD = 6 };

typedef struct {
    fl_tiling tiling;
    ptrdiff_t across, blocks; /* of one matrix */
    bool streamed;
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
        (plan->streamed ? fl_stream_block : fl_measure_block)(
            tiling, &block, block.triangle ? out : fl_from(out, block.i, block.j), worker);
    }
}

/* The length of equal pieces, at most `most` long, in multiples of `unit`. */
static ptrdiff_t even_piece(ptrdiff_t length, ptrdiff_t most, ptrdiff_t unit)
{
    return fl_min(length, fl_round_up(fl_ceil_div(length, fl_ceil_div(length, most)), unit));
}

/* The pairs of one matrix, with so many more rows of X and of Y for each. */
static double pairs_of(const fl_job *job, double more_x, double more_y)
{
    if (job->same_rows)
        return (double)job->n * ((double)job->n - 1 + 2 * (more_x + more_y)) / 2;
    return ((double)job->m + more_x) * ((double)job->n + more_y);
}

/* Tiles compute whole strips and vectors, on both sides of a triangle, and must pack first. */
static double tile_cycles(const fl_job *job)
{
    const ptrdiff_t lanes = job->kernels->lanes, padded = fl_round_up(job->n, lanes);
    const double spare_x = (double)(fl_round_up(job->m, FL_STRIP_ROWS) - job->m);
    const double spare_y = (double)(padded - job->n);
    const double pairs = job->same_rows
                             ? pairs_of(job, FL_STRIP_ROWS / 2, spare_y + (double)lanes / 2)
                             : pairs_of(job, spare_x, spare_y);
    const double vectors = (double)fl_ceil_div(job->metric.width, lanes);
    return pairs * fl_pair_cycles(job) + (60 + 2 * vectors) * (double)job->m +
           6 * vectors * (double)padded;
}

/* A stream loads both rows for every step, and ends each pair with a horizontal sum. */
static double stream_cycles(const fl_job *job)
{
    const double vectors = (double)fl_ceil_div(job->metric.width, job->kernels->lanes);
    const double step = 1.5 + fl_term_cycles(job->metric.term);
    return pairs_of(job, 0, 0) * (25 + vectors * step) + 150 * (double)job->m;
}

fl_status fl_all_pairs(fl_context *context, fl_job *job)
{
    fl_simplify_batch(&job->batch);
    if (job->batch.size == 0 || job->m == 0 || job->n == 0)
        return FL_OK;
    const double entries = (double)job->batch.size, pairs = pairs_of(job, 0, 0);
    const bool streamed = !job->shortcut && stream_cycles(job) < tile_cycles(job);
    const double cycles = 300 + (streamed ? stream_cycles(job) : tile_cycles(job));
    const int threads = fl_threads_for(context, entries * cycles);

    /* Smaller blocks pack their rows more often, so shrink them only to feed the threads. */
    const ptrdiff_t tile = streamed ? 1 : job->kernels->tile_columns;
    const ptrdiff_t strip = streamed ? 1 : FL_STRIP_ROWS, fewest_rows = streamed ? 1 : 4 * strip;
    ptrdiff_t rows = even_piece(job->m, FL_BLOCK_ROWS, strip);
    ptrdiff_t columns = even_piece(job->n, fl_block_columns(job), tile);
    while (threads > 1 &&
           entries * pairs < (double)(rows * columns * threads * BLOCKS_PER_THREAD)) {
        if (columns > tile && (2 * columns > rows || rows <= fewest_rows))
            columns = fl_round_up(fl_ceil_div(columns, 2), tile);
        else if (rows > fewest_rows)
            rows = fl_round_up(fl_ceil_div(rows, 2), strip);
        else
            break;
    }

    size_t scratch_bytes = 0;
    grid plan = {.tiling = fl_plan_tiling(job, rows, columns, &scratch_bytes),
                 .across = fl_ceil_div(job->n, columns),
                 .streamed = streamed};
    plan.blocks = plan.across * fl_ceil_div(job->m, rows);
    return fl_parallel_for(context, &(fl_loop){blocks_task, &plan, job->batch.size * plan.blocks,
                                               cycles / (double)plan.blocks, scratch_bytes});
}
