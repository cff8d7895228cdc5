/* The k nearest rows. Tiles only filter, with a margin for their error; every row that passes is
 * measured on its own, so a distance does not depend on its neighbours in a tile. */
#include <float.h>
#include <math.h>

#include "drivers/distance/blocks.h"

enum { HEAP_BYTES = 2 << 20, UNFILTERED_PER_NEIGHBOUR = 8 };

typedef struct {
    double distance;
    ptrdiff_t index;
} neighbour;

/* The best so far, as a heap with the worst on top. */
typedef struct {
    neighbour *heap;
    ptrdiff_t count, seen;
    double limit; /* a pair beyond this before its root cannot get in */
} shortlist;

typedef struct {
    const fl_job *job;
    ptrdiff_t k, segments, rows;
    bool tiled;
    fl_tiling tiling;
    fl_stream stream;
    size_t lists, heaps;
} search;

static bool is_worse(neighbour a, neighbour b)
{
    if (a.distance > b.distance || (isnan(a.distance) && !isnan(b.distance)))
        return true;
    return a.index > b.index && (a.distance == b.distance || isnan(a.distance));
}

static void replace_top(neighbour *heap, ptrdiff_t count, neighbour entry)
{
    ptrdiff_t hole = 0;
    for (ptrdiff_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = entry;
}

static void push(neighbour *heap, ptrdiff_t count, neighbour entry)
{
    ptrdiff_t hole = count;
    for (; hole > 0 && is_worse(entry, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = entry;
}

/* Rows come in order, so only a smaller distance than `worst` can displace it. */
static double limit_of(const fl_job *job, double worst)
{
    const fl_metric *metric = &job->metric;
    const double tiny = metric->single ? FLT_MIN : DBL_MIN;
    if (worst == 0)
        return -INFINITY;
    /* Where tiles are exact, ties need not pass; integer data can have very many. */
    const bool counts =
        metric->term == FL_UNEQUAL || metric->term == FL_DIFFERENT || fl_counts_bits(metric->term);
    if (metric->term == FL_LARGEST || (counts && !metric->weights))
        return metric->single ? nextafterf((float)worst, 0) : nextafter(worst, 0);

    const double margin = 1 + (metric->single ? 1e-4 : 1e-11), widened = worst * margin + tiny;
    const double limit = metric->root == 1   ? widened
                         : metric->root == 2 ? widened * widened
                                             : pow(widened, metric->root);
    return limit * margin + tiny;
}

static void offer(const search *plan, shortlist *list, neighbour entry)
{
    if (list->count < plan->k)
        push(list->heap, list->count++, entry);
    else if (!(entry.distance > list->heap[0].distance) && is_worse(list->heap[0], entry))
        replace_top(list->heap, plan->k, entry);
}

typedef struct {
    const search *plan;
    shortlist *lists;
    ptrdiff_t first_row;
    fl_worker *worker;
} filter;

/* Measures rows [j, j + count) of Y against row i of X, and offers each. */
static void offer_rows(const filter *state, ptrdiff_t i, ptrdiff_t j, ptrdiff_t count)
{
    const search *plan = state->plan;
    const fl_stream *stream = plan->tiled ? &plan->tiling.stream : &plan->stream;
    const fl_job *job = stream->job;
    shortlist *list = &state->lists[i - state->first_row];
    void *distances = (char *)state->worker->scratch + stream->results;
    fl_stream_pairs(stream, fl_repeated_row(job->operands[FL_X], i),
                    fl_from(job->operands[FL_Y], j, 0), count, distances, state->worker);
    for (ptrdiff_t next = 0; next < count; next++)
        if (!job->same_rows || j + next != i)
            offer(plan, list, (neighbour){fl_get(job, fl_at(job, distances, next)), j + next});
    if (list->count == plan->k && plan->tiled)
        list->limit = limit_of(job, list->heap[0].distance);
    list->seen += count;
}

static void offer_run(void *argument, ptrdiff_t i, ptrdiff_t j, fl_run *run)
{
    const filter *state = argument;
    const fl_tiling *tiling = &state->plan->tiling;
    const shortlist *list = &state->lists[i - state->first_row];
    /* So many of the first rows pass that measuring them together is quicker. */
    const ptrdiff_t unfiltered = fl_round_up(UNFILTERED_PER_NEIGHBOUR * state->plan->k, 32);
    for (ptrdiff_t next = 0, count; list->limit != -INFINITY; next += count) {
        count = fl_min(fl_min(unfiltered - list->seen, run->count - next), tiling->stream.chunk);
        if (count <= 0) {
            next = tiling->job->kernels->next_within(tiling->metric, run, next, list->limit);
            count = 1;
        }
        if (next == run->count)
            return;
        offer_rows(state, i, j + next, count);
    }
}

static void search_tiles(filter *state, ptrdiff_t rows, ptrdiff_t begin, ptrdiff_t end)
{
    const fl_tiling *tiling = &state->plan->tiling;
    fl_block block = {.operands = tiling->job->operands, .i = state->first_row, .rows = rows};
    for (block.j = begin; block.j < end && !fl_cancelled(state->worker); block.j += block.columns) {
        block.columns = fl_min(tiling->columns, end - block.j);
        fl_sum_block(tiling, &block, offer_run, state, state->worker);
    }
}

static void search_stream(filter *state, ptrdiff_t rows, ptrdiff_t begin, ptrdiff_t end)
{
    const ptrdiff_t chunk = state->plan->stream.chunk;
    for (ptrdiff_t j = begin; j < end && !fl_cancelled(state->worker); j += chunk)
        for (ptrdiff_t row = 0; row < rows; row++)
            offer_rows(state, state->first_row + row, j, fl_min(chunk, end - j));
}

static void write_sorted(const fl_job *job, shortlist *list, ptrdiff_t i, ptrdiff_t column)
{
    void *distances = fl_from(job->operands[FL_OUT], i, column).data;
    ptrdiff_t *indices = (ptrdiff_t *)fl_from(job->operands[FL_INDICES], i, column).data;
    for (ptrdiff_t last = list->count - 1; last >= 0; last--) {
        fl_put(job, fl_at(job, distances, last), list->heap[0].distance);
        indices[last] = list->heap[0].index;
        replace_top(list->heap, last, list->heap[last]);
    }
}

static ptrdiff_t segment_start(const search *plan, ptrdiff_t segment)
{
    const ptrdiff_t n = plan->job->n;
    return n / plan->segments * segment + fl_min(segment, n % plan->segments);
}

static void search_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const search *plan = argument;
    shortlist *lists = (shortlist *)((char *)worker->scratch + plan->lists);
    neighbour *heaps = (neighbour *)((char *)worker->scratch + plan->heaps);
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t segment = item % plan->segments;
        filter state = {plan, lists, item / plan->segments * plan->rows, worker};
        const ptrdiff_t rows = fl_min(plan->rows, plan->job->m - state.first_row);
        for (ptrdiff_t row = 0; row < rows; row++)
            lists[row] = (shortlist){heaps + row * plan->k, 0, 0, INFINITY};
        (plan->tiled ? search_tiles : search_stream)(&state, rows, segment_start(plan, segment),
                                                     segment_start(plan, segment + 1));
        for (ptrdiff_t row = 0; row < rows; row++)
            write_sorted(plan->job, &lists[row], state.first_row + row, segment * plan->k);
    }
}

fl_status fl_nearest(fl_context *context, fl_job *job, ptrdiff_t k, ptrdiff_t segments, bool tiled)
{
    if (job->m == 0)
        return FL_OK;
    const double row_cycles =
        (double)job->n * (fl_pair_cycles(job) + (tiled ? 0 : fl_read_cycles(job))) +
        1e3 * (double)k;
    const ptrdiff_t threads = fl_threads_for(context, (double)job->m * row_cycles);
    const ptrdiff_t most =
        fl_min(2 * FL_BLOCK_ROWS, 1 + HEAP_BYTES / (ptrdiff_t)sizeof(neighbour) / k);
    /* Blocks cost the same, so a multiple of the threads keeps them all busy. */
    const ptrdiff_t blocks = fl_round_up(fl_ceil_div(job->m, most), fl_ceil_div(threads, segments));

    search plan = {.job = job, .k = k, .segments = segments, .tiled = tiled};
    plan.rows = fl_min(job->m, fl_round_up(fl_ceil_div(job->m, blocks), tiled ? FL_STRIP_ROWS : 1));
    size_t scratch_bytes = 0;
    plan.lists = fl_reserve(&scratch_bytes, plan.rows * (ptrdiff_t)sizeof(shortlist));
    plan.heaps = fl_reserve(&scratch_bytes, plan.rows * k * (ptrdiff_t)sizeof(neighbour));
    if (tiled)
        plan.tiling =
            fl_plan_tiling(job, plan.rows, fl_min(job->n, fl_block_columns(job)), &scratch_bytes);
    else
        plan.stream = fl_plan_stream(job, false, job->n, &scratch_bytes);
    return fl_parallel_for(
        context, &(fl_loop){search_task, &plan, fl_ceil_div(job->m, plan.rows) * segments,
                            (double)plan.rows * row_cycles / (double)segments, scratch_bytes});
}
