/* The loops of Goto's matrix product around the tiles: pack a panel of Y, pass the strips of X over
 * it, and hand each row of sums on. */
#include "drivers/distance/blocks.h"

#include "simd/subnormals.h"

enum { FLUSHED_TERMS = 1 << 10 }; /* in a row of X, from which switching the mode costs nothing */

static const fl_metric *tile_metric(const fl_job *job)
{
    return job->shortcut ? &job->shortcut->metric : &job->metric;
}

static ptrdiff_t packed_depth(const fl_job *job)
{
    return fl_round_up(fl_max(1, fl_min(tile_metric(job)->width, FL_DEPTH)), job->kernels->lanes);
}

fl_tiling fl_plan_tiling(const fl_job *job, ptrdiff_t rows, ptrdiff_t columns,
                         size_t *scratch_bytes)
{
    const fl_metric *metric = tile_metric(job);
    const ptrdiff_t size = job->kernels->size, padded = fl_round_up(columns, job->kernels->lanes);
    fl_tiling tiling = {.job = job, .metric = metric, .rows = rows, .columns = columns};
    tiling.unpacked = job->plan.method == FL_BY_UNPACKED_TILES && !job->shortcut;
    /* Room for a last tile to overrun, which also keeps rows in different cache sets. */
    tiling.stride = padded + fl_max(job->kernels->lanes, 4);

    ptrdiff_t sums_bytes = fl_term_sums(metric->term) * FL_STRIP_ROWS * tiling.stride * size;
    if (metric->width > FL_DEPTH) {
        tiling.strip_bytes = sums_bytes;
        sums_bytes *= fl_ceil_div(rows, FL_STRIP_ROWS);
    }
    tiling.panels = fl_reserve(scratch_bytes, padded * packed_depth(job) * size);
    tiling.sums = fl_reserve(scratch_bytes, sums_bytes);
    tiling.totals =
        fl_reserve(scratch_bytes, metric->width > FL_COMPENSATED_DEPTH ? sums_bytes : 0);
    tiling.x_sizes = fl_reserve(scratch_bytes, rows * size);
    tiling.y_sizes = fl_reserve(scratch_bytes, columns * size);
    tiling.ready_y =
        fl_reserve(scratch_bytes, job->plan.raw_y * columns * fl_room_of(&job->metric) * size);
    tiling.stream = fl_plan_stream(job, true, fl_max(rows, columns), scratch_bytes);
    return tiling;
}

/* The metric whose thresholds hold for the sums. Products are turned into the job's own. */
static const fl_metric *summed_metric(const fl_tiling *tiling)
{
    return tiling->metric->term == FL_PRODUCT ? &tiling->job->metric : tiling->metric;
}

void fl_allow_flushing(fl_tiling *tiling)
{
    tiling->flushes =
        summed_metric(tiling)->may_flush && tiling->job->n * tiling->metric->width >= FLUSHED_TERMS;
}

static void emit_strip(const fl_tiling *tiling, const fl_pair_block *block, const fl_strip *strip,
                       ptrdiff_t top, fl_sink *sink, void *argument)
{
    const fl_job *job = tiling->job;
    const fl_shortcut *shortcut = job->shortcut;
    const fl_metric *summed = summed_metric(tiling);
    for (ptrdiff_t i = top; i < top + strip->rows; i++) {
        const ptrdiff_t first = block->triangle ? fl_max(0, i + 1 - block->j) : 0;
        if (first >= block->columns)
            return;
        fl_run run = {.sums = fl_real_at(job, strip->sums, (i - top) * strip->stride + first),
                      .plane = FL_STRIP_ROWS * strip->stride,
                      .count = block->columns - first,
                      .floor = tiling->flushes ? summed->flushed_floor : summed->floor};
        if (shortcut) {
            run.x_size = fl_row(&block->operands[FL_X_NORMS], i);
            run.y_sizes = fl_row(&block->operands[FL_Y_NORMS], block->j + first);
            run.slack = shortcut->slack;
            run.expanded = shortcut->metric.term == FL_PRODUCT;
        }
        sink(argument, i, block->j + first, &run);
    }
}

void fl_sum_block(const fl_tiling *tiling, const fl_pair_block *block, fl_sink *sink,
                  void *argument, fl_worker *worker)
{
    const fl_job *job = tiling->job;
    const fl_matrix x = block->operands[job->shortcut ? FL_TILE_X : FL_X];
    const fl_matrix y =
        fl_submatrix(block->operands[job->shortcut ? FL_TILE_Y : FL_Y], block->j, 0);
    const ptrdiff_t width = tiling->metric->width;
    const ptrdiff_t bottom = block->triangle
                                 ? fl_min(block->i + block->rows, block->j + block->columns - 1)
                                 : block->i + block->rows;
    char *scratch = worker->scratch;
    fl_strip strip = {.y = y,
                      .centre = job->shortcut ? job->shortcut->centre : NULL,
                      .panels = scratch + tiling->panels,
                      .count = block->columns,
                      .stride = tiling->stride};
    do {
        strip.depth =
            fl_min(tiling->unpacked ? FL_COMPENSATED_DEPTH : FL_DEPTH, width - strip.start);
        const ptrdiff_t end = strip.start + strip.depth;
        const bool compensates = width > FL_COMPENSATED_DEPTH &&
                                 tiling->metric->term != FL_LARGEST &&
                                 (end == width || end % FL_COMPENSATED_DEPTH == 0);
        if (!tiling->unpacked)
            job->kernels->pack(tiling->metric, &strip, scratch + tiling->panels);
        for (ptrdiff_t i = block->i, offset = 0; i < bottom;
             i += FL_STRIP_ROWS, offset += tiling->strip_bytes) {
            if (strip.count * width > FL_POLL_TERMS && fl_cancelled(worker))
                return;
            strip.x = fl_submatrix(x, i, 0);
            strip.rows = (int)fl_min(FL_STRIP_ROWS, bottom - i);
            strip.first = block->triangle ? fl_max(0, i + 1 - block->j) : 0;
            strip.sums = scratch + tiling->sums + offset;
            strip.totals = width > FL_COMPENSATED_DEPTH ? scratch + tiling->totals + offset : NULL;
            const unsigned mode = tiling->flushes ? fl_flush_subnormals() : 0;
            (tiling->unpacked ? job->kernels->sum_unpacked_strip
                              : job->kernels->sum_strip)(tiling->metric, &strip);
            if (tiling->flushes)
                fl_restore_subnormals(mode);
            if (compensates)
                job->kernels->compensate_strip(tiling->metric, &strip);
            if (end == width)
                emit_strip(tiling, block, &strip, i, sink, argument);
        }
        strip.start = end;
    } while (strip.start < width);
}

void fl_measure_pair(const fl_tiling *tiling, const fl_matrix operands[], ptrdiff_t i, ptrdiff_t j,
                     void *out, fl_worker *worker)
{
    fl_stream_pairs(&tiling->stream, fl_submatrix(operands[FL_X], i, 0),
                    fl_submatrix(operands[FL_Y], j, 0), 1, out, worker);
}

typedef struct {
    const fl_tiling *tiling;
    const fl_pair_block *block;
    fl_matrix out;
    fl_worker *worker;
    void *x_sizes, *y_sizes;
    bool scanned;
    ptrdiff_t compared; /* pairs of rows, until then */
} measurement;

/* One look at each row settles in bulk what would be flagged pair by pair: that a row has a NaN,
 * or that a sum of 0 means equal rows and not underflow. */
static void scan_rows(measurement *state)
{
    const fl_job *job = state->tiling->job;
    const fl_pair_block *block = state->block;
    const fl_matrix x = fl_submatrix(block->operands[FL_X], block->i, 0);
    const fl_matrix y = fl_submatrix(block->operands[FL_Y], block->j, 0);
    job->kernels->scan_rows(&job->metric, &x, block->rows, state->x_sizes);
    if (x.data == y.data && x.row_stride == y.row_stride && block->rows == block->columns)
        state->y_sizes = state->x_sizes;
    else
        job->kernels->scan_rows(&job->metric, &y, block->columns, state->y_sizes);
    state->scanned = true;
}

/* Where the distances of row i go, from its pair with row j on. */
static fl_matrix row_of(const fl_job *job, const fl_pair_block *block, fl_matrix out, ptrdiff_t i,
                        ptrdiff_t j)
{
    return block->triangle ? fl_submatrix(out, 0, fl_condensed(job->n, i, j))
                           : fl_submatrix(out, i - block->i, 0);
}

/* Whether a distance of 0 between ready rows is right because they are equal. */
FL_INLINE bool are_equal(const fl_job *job, const void *x, const void *y)
{
    const fl_metric *metric = &job->metric;
    return fl_is_power(metric->term) && !memcmp(x, y, (size_t)(metric->width * job->kernels->size));
}

/* Keeps the flags of the pairs that are not equal rows, and returns their number. */
static int unequal_pairs(const measurement *state, ptrdiff_t i, ptrdiff_t j, int *flagged,
                         int found, const void *out)
{
    const fl_job *job = state->tiling->job;
    const fl_matrix *operands = state->block->operands;
    int left = 0;
    for (int k = 0; k < found; k++)
        if (fl_read_real(job, fl_real_at(job, out, flagged[k])) != 0 ||
            !are_equal(job, fl_row(&operands[FL_X], i), fl_row(&operands[FL_Y], j + flagged[k])))
            flagged[left++] = flagged[k];
    return left;
}

static void measure_flagged(const measurement *state, ptrdiff_t i, ptrdiff_t j, ptrdiff_t count,
                            int *flagged, int found, void *out)
{
    const fl_tiling *tiling = state->tiling;
    const fl_job *job = tiling->job;
    const fl_matrix *operands = state->block->operands;
    const fl_matrix x = fl_repeated_row(operands[FL_X], i), y = fl_submatrix(operands[FL_Y], j, 0);
    const int left = unequal_pairs(state, i, j, flagged, found, out);
    if (!job->shortcut)
        fl_recompute_listed(&tiling->stream, x, y, count, flagged, left, out, state->worker);
    for (int k = 0; job->shortcut && k < left; k++)
        fl_measure_pair(tiling, operands, i, j + flagged[k], fl_real_at(job, out, flagged[k]),
                        state->worker);
}

static void write_distances(void *argument, ptrdiff_t i, ptrdiff_t j, fl_run *run)
{
    measurement *state = argument;
    const fl_tiling *tiling = state->tiling;
    const fl_job *job = tiling->job;
    const fl_pair_block *block = state->block;
    const fl_matrix row = row_of(job, block, state->out, i, j);
    double apart[FL_MAX_BLOCK_COLUMNS];
    const bool adjacent = fl_takes_reals(job, &row);
    void *out = adjacent ? row.data : (char *)apart;
    if (state->scanned) {
        run->x_size = fl_real_at(job, state->x_sizes, i - block->i);
        run->y_sizes = fl_real_at(job, state->y_sizes, j - block->j);
        run->scanned = true;
        run->slack = 1;
        run->floor = 0;
    }

    int flagged[FL_MAX_BLOCK_COLUMNS];
    int found = job->kernels->finish(tiling->metric, run, out, flagged);
    /* A few equal rows, such as those on a diagonal, are compared sooner than all are scanned. */
    if (found && !run->x_size && (state->compared += found) <= block->rows + block->columns)
        found = unequal_pairs(state, i, j, flagged, found, out);
    if (found && !run->x_size) {
        scan_rows(state);
        write_distances(state, i, j, run);
        return;
    }
    if (found)
        measure_flagged(state, i, j, run->count, flagged, found, out);
    if (!adjacent) {
        const fl_matrix from = fl_working_matrix(job, apart, 0);
        fl_convert(job->isa, &from, 1, run->count, &row);
    }
}

void fl_measure_block(const fl_tiling *tiling, const fl_pair_block *block, fl_matrix out,
                      fl_worker *worker)
{
    char *scratch = worker->scratch;
    measurement state = {
        tiling, block, out, worker, scratch + tiling->x_sizes, scratch + tiling->y_sizes, false, 0};
    if (fl_tile_drops_nan(tiling->metric->term))
        scan_rows(&state);
    fl_sum_block(tiling, block, write_distances, &state, worker);
}

void fl_stream_block(const fl_tiling *tiling, const fl_pair_block *block, fl_matrix out,
                     fl_worker *worker)
{
    const fl_matrix *operands = block->operands;
    const ptrdiff_t right = block->j + block->columns;
    for (ptrdiff_t i = block->i; i < block->i + block->rows; i++) {
        const ptrdiff_t j = block->triangle ? fl_max(block->j, i + 1) : block->j;
        if (j >= right ||
            (block->columns * tiling->metric->width > FL_POLL_TERMS && fl_cancelled(worker)))
            return;
        fl_stream_into(&tiling->stream, fl_repeated_row(operands[FL_X], i),
                       fl_submatrix(operands[FL_Y], j, 0), right - j,
                       row_of(tiling->job, block, out, i, j), worker);
    }
}
