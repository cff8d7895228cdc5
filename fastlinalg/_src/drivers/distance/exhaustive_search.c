/* Brute-force search, by filter and refine. Every row that passes the filter is measured on its
 * own, so a distance depends neither on the filter nor on its neighbours in a tile.
 *
 * Rows come in order, so a tie with a query's bound need not pass. */
#include <float.h>
#include <math.h>

#include "drivers/distance/filter.h"
#include "drivers/distance/neighbour_heap.h"
#include "drivers/distance/repeats.h"
#include "drivers/distance/search.h"

enum { STATE_BYTES = 4 << 20 }; /* for a block of queries */
enum { BUFFERED_PAIRS = 1 << 13 };
/* Short rows that pass are copied side by side and measured together, up to so many. */
enum { MOST_LISTED = 8, LISTED_ROW_BYTES = 512 };
enum { SINGLE_CYCLES = 150, FILTER_CYCLES = 600 /* to set the filter up, for each query */ };
enum { MOST_SEEDED = 1 << 12 }; /* rows kept */
enum { COMPACTED_BYTES = 4 << 20 };

typedef struct {
    fl_query query;
    double bound;     /* the reduction's */
    double ceiling;   /* another from a sample of the later rows; NaN before that is taken */
    double limit;     /* of the filter, for the lesser */
    bool is_stale;    /* the limit is that of an earlier bound */
    bool is_infinite; /* it has no finite distance */
} filtered_query;

typedef struct {
    const fl_job *job;
    const fl_reduction *reduction;
    fl_filter filter;
    fl_stream stream;
    ptrdiff_t parts, blocks, rows, columns;
    /* Measuring a row that passed costs as much as so many rows together. Where more than one in so
     * many would pass, as among the first for each row kept, the filter is therefore left out. */
    ptrdiff_t rows_per_single;
    ptrdiff_t unfiltered; /* rows at the start of a part */
    ptrdiff_t most_listed;
    bool seeds, compacts;
    bool sums_are_distances; /* the filter's, being counts that any type holds */
    size_t queries, states, distances, listed, sample, repeats, compacted;
    size_t x_chunk, y_chunk, y_block; /* for raw rows */
} search;

/* One block of queries on its way through a part of Y. */
typedef struct {
    const search *plan;
    fl_worker *worker;
    const fl_matrix *operands;
    filtered_query *queries;
    ptrdiff_t top, rows, end;
    ptrdiff_t first_ready, last_ready; /* the queries in `ready_x` */
    fl_matrix ready_x;
    /* The block of Y. */
    ptrdiff_t j, columns;
    fl_matrix ready_y;          /* no data until that is needed */
    const int *places;          /* of the rows that the filter has, or NULL for all */
    ptrdiff_t singles, in_vain; /* pairs that passed it, and those no nearer than the bound */
    fl_repeats *repeats;        /* or NULL, while they cost little */
} block_search;

static fl_matrix ready_rows(const block_search *state, fl_operand operand, fl_matrix rows,
                            ptrdiff_t count, size_t room)
{
    const search *plan = state->plan;
    if (!(operand == FL_X ? plan->job->plan.raw_x : plan->job->plan.raw_y))
        return rows;
    return fl_ready_rows(&plan->stream, operand, rows, count, fl_scratch(state->worker, room),
                         state->worker);
}

static fl_matrix ready_queries(block_search *state, ptrdiff_t row, ptrdiff_t count)
{
    const fl_matrix x = fl_submatrix(state->operands[FL_X], state->top + row, 0);
    state->first_ready = row;
    state->last_ready = row + count - 1;
    return state->ready_x = ready_rows(state, FL_X, x, count, state->plan->x_chunk);
}

static fl_matrix ready_query(block_search *state, ptrdiff_t row)
{
    if (row < state->first_ready || row > state->last_ready)
        ready_queries(state, row, 1);
    return fl_repeated_row(state->ready_x, row - state->first_ready);
}

static fl_matrix ready_block(block_search *state)
{
    const fl_matrix y = fl_submatrix(state->operands[FL_Y], state->j, 0);
    if (!state->ready_y.data)
        state->ready_y = ready_rows(state, FL_Y, y, state->columns, state->plan->y_block);
    return state->ready_y;
}

/* Room for distances in the result's type, whose ties are the ones that count. */
static fl_matrix distance_buffer(const block_search *state, ptrdiff_t row_length)
{
    const fl_element element = state->operands[FL_OUT].element;
    const ptrdiff_t size = element == FL_FLOAT32 ? sizeof(float) : sizeof(double);
    return (fl_matrix){fl_scratch(state->worker, state->plan->distances), row_length * size, size,
                       element};
}

FL_INLINE void set_bound(filtered_query *own, double bound)
{
    if (own->is_infinite && !isnan(bound))
        bound = 0;
    own->is_stale |= bound != own->bound;
    own->bound = bound;
}

/* Hands a query its distances to the block's rows from `first` on, but for the one to itself. */
static void reduce(const block_search *state, filtered_query *own, fl_matrix distances,
                   ptrdiff_t first, ptrdiff_t count)
{
    const fl_reduction *reduction = state->plan->reduction;
    const ptrdiff_t index = reduction->first_index + state->j + first,
                    itself = own->query.i - index;
    ptrdiff_t skipped = 0;
    if (state->plan->job->same_rows && itself >= 0 && itself < count) {
        reduction->take(&own->query, &distances, itself, index, NULL);
        distances = fl_submatrix(distances, 0, skipped = itself + 1);
    }
    set_bound(own,
              reduction->take(&own->query, &distances, count - skipped, index + skipped, NULL));
}

/* Measures the block's rows from `first` on. */
static void measure_rest(block_search *state, ptrdiff_t row, ptrdiff_t first)
{
    const fl_matrix distances = distance_buffer(state, 0);
    const ptrdiff_t count = state->columns - first;
    fl_stream_into(&state->plan->stream, ready_query(state, row),
                   fl_submatrix(ready_block(state), first, 0), count, distances, state->worker);
    reduce(state, &state->queries[row], distances, first, count);
}

static fl_matrix ready_row(block_search *state, ptrdiff_t place)
{
    if (++state->singles > state->columns / 2 || !state->plan->job->plan.raw_y)
        ready_block(state);
    if (state->ready_y.data)
        return fl_submatrix(state->ready_y, place, 0);
    return ready_rows(state, FL_Y, fl_submatrix(state->operands[FL_Y], state->j + place, 0), 1,
                      state->plan->y_chunk);
}

FL_INLINE ptrdiff_t place_of(const block_search *state, ptrdiff_t pair)
{
    return state->places ? state->places[pair] : pair;
}

/* Writes the distances of the listed pairs of a run. */
static void measure_listed(block_search *state, ptrdiff_t row, const fl_run *run,
                           const ptrdiff_t pairs[], ptrdiff_t count, fl_matrix distances)
{
    const search *plan = state->plan;
    const fl_job *job = plan->job, *filter = &plan->filter.job;
    if (plan->sums_are_distances) {
        for (ptrdiff_t k = 0; k < count; k++)
            fl_write_result(job, fl_submatrix(distances, 0, k).data,
                            fl_read_real(filter, fl_real_at(filter, run->sums, pairs[k])));
        return;
    }
    fl_matrix y =
        fl_working_matrix(job, fl_scratch(state->worker, plan->listed), job->metric.width);
    if (count == 1)
        y = ready_row(state, place_of(state, pairs[0]));
    for (ptrdiff_t k = 0; count > 1 && k < count; k++)
        memcpy(fl_row(&y, k), ready_row(state, place_of(state, pairs[k])).data,
               (size_t)y.row_stride);
    fl_stream_into(&plan->stream, ready_query(state, row), y, count, distances, state->worker);
}

/* Hands a query those pairs, and returns how many were nearer than its bound. */
static ptrdiff_t reduce_listed(block_search *state, ptrdiff_t row, const fl_run *run,
                               const ptrdiff_t pairs[], ptrdiff_t count)
{
    const fl_reduction *reduction = state->plan->reduction;
    filtered_query *own = &state->queries[row];
    const fl_matrix distances = distance_buffer(state, 0);
    measure_listed(state, row, run, pairs, count, distances);
    ptrdiff_t indices[MOST_LISTED], nearer = 0;
    for (ptrdiff_t k = 0; k < count; k++) {
        indices[k] = reduction->first_index + state->j + place_of(state, pairs[k]);
        nearer += fl_distance_at(&distances, k) < own->bound;
    }
    if (nearer > 0 || isnan(own->bound))
        set_bound(own, reduction->take(&own->query, &distances, count, 0, indices));
    return nearer;
}

/* Measures every `step`th row of Y in [j, end). Lowers the query's ceiling by them if they are
 * enough, and returns the nearest. */
static ptrdiff_t measure_sample(block_search *state, ptrdiff_t row, ptrdiff_t j, ptrdiff_t end,
                                ptrdiff_t step)
{
    const search *plan = state->plan;
    const fl_matrix distances = distance_buffer(state, 0);
    neighbour_heap best = {fl_scratch(state->worker, plan->sample), 0,
                           plan->reduction->kept + plan->job->same_rows};
    neighbour nearest = neighbour_at(NAN, j);
    while (j < end && !(plan->job->metric.width > FL_LONG_ROW && fl_cancelled(state->worker))) {
        const ptrdiff_t count =
            fl_min(fl_min(plan->stream.chunk, plan->columns), fl_ceil_div(end - j, step));
        fl_matrix y = fl_submatrix(state->operands[FL_Y], j, 0);
        y.row_stride *= step;
        fl_stream_into(&plan->stream, ready_query(state, row),
                       ready_rows(state, FL_Y, y, count, plan->y_chunk), count, distances,
                       state->worker);
        for (ptrdiff_t k = 0; k < count; k++, j += step) {
            const neighbour entry = neighbour_at(fl_distance_at(&distances, k), j);
            nearest = is_worse(nearest, entry) ? entry : nearest;
            offer(&best, entry);
        }
    }
    double *ceiling = &state->queries[row].ceiling;
    if (best.count == best.k) /* these rows are yet to come, so their ties have to pass */
        *ceiling = fmin(*ceiling, distance_of(best.entries[0]) * (1 + FLT_EPSILON) + FLT_MIN);
    return nearest.index;
}

/* In rows that lie in order along a path, each is nearer than the last and passes the filter. A
 * sample of the rest, and then the rows around the best of it, give nearly the final bound. */
static void seed(block_search *state, ptrdiff_t row)
{
    filtered_query *own = &state->queries[row];
    const ptrdiff_t j = state->j, end = state->end, kept = state->plan->reduction->kept;
    own->ceiling = INFINITY;
    if (end - j < 32 * kept)
        return;
    const ptrdiff_t step = 1 + (ptrdiff_t)sqrt((double)(end - j)), reach = step / 2 + kept;
    const ptrdiff_t nearest = measure_sample(state, row, j, end, step);
    measure_sample(state, row, fl_max(j, nearest - reach), fl_min(end, nearest + reach + 1), 1);
    own->is_stale = true;
}

static double limit_of(const search *plan, filtered_query *own)
{
    if (own->is_stale)
        own->limit =
            fl_filter_limit(&plan->filter, own->ceiling < own->bound ? own->ceiling : own->bound);
    own->is_stale = false;
    return own->limit;
}

/* Lists some pairs from `*next` on that pass the filter, but for a query's with itself. */
static ptrdiff_t list_passing(const block_search *state, const filtered_query *own,
                              const fl_run *run, ptrdiff_t *next, ptrdiff_t pairs[])
{
    const search *plan = state->plan;
    const fl_filter *filter = &plan->filter;
    const ptrdiff_t itself =
        plan->job->same_rows ? own->query.i - plan->reduction->first_index - state->j : -1;
    ptrdiff_t count = 0;
    for (; count < plan->most_listed && *next < run->count; ++*next) {
        *next = filter->job.kernels->next_within(filter->tiling.metric, run, *next, own->limit);
        if (*next < run->count && place_of(state, *next) != itself)
            pairs[count++] = *next;
    }
    return count;
}

/* Measures the rows that pass the filter. */
static void refine(void *argument, ptrdiff_t row, ptrdiff_t unused, fl_run *run)
{
    (void)unused;
    block_search *state = argument;
    const search *plan = state->plan;
    filtered_query *own = &state->queries[row];
    ptrdiff_t next = 0, passed = 0, nearer = 0, pairs[MOST_LISTED];
    while (next < run->count && limit_of(plan, own) != -INFINITY) {
        const ptrdiff_t count = list_passing(state, own, run, &next, pairs);
        if (count == 0)
            return;
        if (passed >= 8 + 2 * pairs[0] / plan->rows_per_single) {
            const bool approaches = 2 * nearer > passed;
            if (!(approaches && plan->seeds && isnan(own->ceiling))) {
                state->in_vain += approaches ? 0 : (run->count - pairs[0]) / plan->rows_per_single;
                measure_rest(state, row, place_of(state, pairs[0]));
                return;
            }
            seed(state, row);
            passed = nearer = 0;
        }
        const ptrdiff_t kept = reduce_listed(state, row, run, pairs, count);
        passed += count;
        nearer += kept;
        state->in_vain += count - kept;
    }
}

/* Leaves the filter only the rows that are not surplus, and lists their places. */
static void compact(block_search *state, fl_filter_block *block, int places[])
{
    const search *plan = state->plan;
    const fl_job *own = &plan->filter.job;
    const fl_matrix given = fl_submatrix(state->operands[FL_Y], state->j, 0);
    const fl_matrix room = fl_working_matrix(own, fl_scratch(state->worker, plan->compacted),
                                             fl_room_of(&own->metric));
    fl_ready_filter_rows(&plan->filter, block, state->worker);
    const fl_matrix ready = own->metric.form ? given : block->y; /* whitening can make a NaN */
    bool are_bounded = true;
    for (ptrdiff_t row = 0; row < state->rows; row++)
        are_bounded &= !isnan(state->queries[row].bound);
    ptrdiff_t count = 0;
    for (int k = 0; k < state->columns; k++)
        if (!fl_is_surplus(state->repeats, own, fl_submatrix(given, k, 0),
                           fl_submatrix(ready, k, 0), plan->reduction->kept, are_bounded))
            places[count++] = k;
    if (count == state->columns)
        return;
    for (ptrdiff_t k = 0; k < count; k++)
        memmove(fl_row(&room, k), fl_row(&block->y, places[k]),
                (size_t)(own->metric.width * own->kernels->size));
    block->y = room;
    block->columns = count;
    state->places = places;
}

static void filter_block(block_search *state, fl_filter_block *block)
{
    const search *plan = state->plan;
    int places[FL_MAX_BLOCK_COLUMNS];
    state->places = NULL;
    state->singles = state->in_vain = 0;
    fl_filter_rows(&plan->filter, block, state->operands, state->j, state->columns);
    if (state->repeats) {
        compact(state, block, places);
    } else if (plan->filter.is_own && !plan->filter.narrow_sums) {
        fl_ready_filter_rows(&plan->filter, block, state->worker);
        state->ready_y = block->y;
    }
    if (block->columns > 0)
        fl_run_filter(&plan->filter, block, refine, state, state->worker);
    /* Counting a row costs about two singles. */
    if (plan->compacts && !state->repeats && state->in_vain > 2 * state->columns)
        state->repeats = memset(fl_scratch(state->worker, plan->repeats), 0, sizeof(fl_repeats));
    state->places = NULL;
}

/* Hands some queries their few nearest, from distances that lie as [row of Y][query]. */
static void reduce_down(block_search *state, ptrdiff_t row, ptrdiff_t count, fl_matrix buffer)
{
    const fl_reduction *reduction = state->plan->reduction;
    const ptrdiff_t k = reduction->kept, first = reduction->first_index + state->j;
    double room[2][FL_MOST_SELECTED_DOWN * FL_STREAM_PAIRS];
    reduction->select->down(buffer.data, (int)state->columns, (int)count, (int)k, room[0], room[1]);
    const fl_matrix all = fl_transposed_matrix(buffer);
    fl_matrix values = all, places = all;
    values.data = (char *)room[0];
    places.data = (char *)room[1];
    for (ptrdiff_t i = 0; i < count; i++) {
        filtered_query *own = &state->queries[row + i];
        const fl_matrix least = fl_submatrix(values, i, 0), where = fl_submatrix(places, i, 0);
        ptrdiff_t indices[FL_MOST_SELECTED_DOWN];
        for (ptrdiff_t r = 0; r < k; r++)
            indices[r] = first + (ptrdiff_t)fl_distance_at(&where, r);
        if (fl_distance_at(&where, k - 1) < 0)
            reduce(state, own, fl_submatrix(all, i, 0), 0, state->columns);
        else
            set_bound(own, reduction->take(&own->query, &least, k, 0, indices));
    }
}

/* Measures a whole block, for some queries at a time, whose chunk of Y then stays in the
 * first-level cache. If Y is short, each of its rows had better meet all those queries at once. */
static void measure_block(block_search *state, bool by_columns)
{
    const fl_stream *stream = &state->plan->stream;
    const ptrdiff_t columns = state->columns,
                    step = fl_min(stream->chunk, BUFFERED_PAIRS / columns);
    const ptrdiff_t kept = state->plan->reduction->kept;
    const bool goes_down = by_columns && kept > 0 &&
                           kept <= fl_min(columns, FL_MOST_SELECTED_DOWN) &&
                           !stream->job->same_rows;
    const fl_matrix y = ready_block(state);
    for (ptrdiff_t row = 0; row < state->rows; row += step) {
        const ptrdiff_t count = fl_min(step, state->rows - row);
        if (count * columns * stream->job->metric.width > FL_POLL_TERMS &&
            fl_cancelled(state->worker))
            return;
        const fl_matrix x = ready_queries(state, row, count);
        const fl_matrix buffer = distance_buffer(state, goes_down ? count : columns);
        const fl_matrix by_column = goes_down ? buffer : fl_transposed_matrix(buffer);
        for (ptrdiff_t j = 0; by_columns && j < columns; j++)
            fl_stream_into(stream, x, fl_repeated_row(y, j), count, fl_submatrix(by_column, j, 0),
                           state->worker);
        if (goes_down) {
            reduce_down(state, row, count, buffer);
            continue;
        }
        for (ptrdiff_t j = 0; !by_columns && j < columns; j += stream->chunk)
            for (ptrdiff_t i = 0; i < count; i++)
                fl_stream_into(stream, fl_repeated_row(x, i), fl_submatrix(y, j, 0),
                               fl_min(stream->chunk, columns - j), fl_submatrix(buffer, i, j),
                               state->worker);
        for (ptrdiff_t i = 0; i < count; i++)
            reduce(state, &state->queries[row + i], fl_submatrix(buffer, i, 0), 0, columns);
    }
}

/* A query with a NaN has by now had the only rows that it can keep, as has most often one with an
 * infinity. */
static fl_filter_block start_filter(block_search *state)
{
    const fl_filter *filter = &state->plan->filter;
    const fl_filter_block block =
        fl_filter_queries(filter, state->operands, state->top, state->rows, state->worker);
    if (filter->is_own) {
        state->ready_x = block.x;
        state->first_ready = 0;
        state->last_ready = state->rows - 1;
    }
    for (ptrdiff_t row = 0; row < state->rows; row++) {
        filtered_query *own = &state->queries[row];
        if (!isfinite(own->bound) || state->plan->reduction->kept == 0) {
            const double least = fl_least_distance(state->plan->job, ready_query(state, row));
            own->is_infinite = isinf(least);
            set_bound(own, isnan(least) ? 0 : own->bound);
        }
        own->is_stale = true;
    }
    return block;
}

static void search_rows(block_search *state, ptrdiff_t begin)
{
    const search *plan = state->plan;
    const ptrdiff_t end = state->end, wanted = plan->unfiltered - plan->reduction->first_index;
    const ptrdiff_t filtered = begin + fl_max(0, fl_min(wanted, end - begin));
    fl_filter_block block = {.rows = 0};
    for (state->j = begin; state->j < end; state->j += state->columns) {
        const ptrdiff_t j = state->j;
        if (j > begin && fl_cancelled(state->worker))
            return;
        state->ready_y.data = NULL;
        state->columns = fl_min(plan->columns, (j < filtered ? filtered : end) - j);
        if (j < filtered) {
            measure_block(state, end - begin == state->columns && state->rows > state->columns);
            continue;
        }
        if (j == filtered)
            block = start_filter(state);
        filter_block(state, &block);
    }
}

static ptrdiff_t part_start(const search *plan, ptrdiff_t part)
{
    const ptrdiff_t n = plan->job->n;
    return n / plan->parts * part + fl_min(part, n % plan->parts);
}

static void search_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const search *plan = argument;
    const fl_reduction *reduction = plan->reduction;
    const fl_job *job = plan->job;
    filtered_query *queries = fl_scratch(worker, plan->queries);
    char *states = fl_scratch(worker, plan->states);
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t part = item % plan->parts, place = item / plan->parts;
        const ptrdiff_t top = place % plan->blocks * plan->rows;
        const ptrdiff_t rows = fl_min(plan->rows, job->m - top);
        fl_matrix operands[FL_OPERANDS];
        fl_locate(&job->batch, place / plan->blocks, job->operands, operands);
        for (ptrdiff_t row = 0; row < rows; row++) {
            const fl_query query = {operands, top + row, part,
                                    states + row * reduction->state_bytes};
            queries[row] =
                (filtered_query){query, reduction->start(reduction, &query), NAN, NAN, true, false};
        }
        block_search state = {.plan = plan,
                              .worker = worker,
                              .operands = operands,
                              .queries = queries,
                              .top = top,
                              .rows = rows,
                              .end = part_start(plan, part + 1),
                              .last_ready = -1};
        search_rows(&state, part_start(plan, part));
        for (ptrdiff_t row = 0; row < rows; row++)
            reduction->finish(job, &queries[row].query, worker);
    }
}

static size_t plan_scratch(search *plan)
{
    const fl_job *job = plan->job;
    const ptrdiff_t rows = plan->rows, columns = plan->columns, kept = plan->reduction->kept;
    const ptrdiff_t row_bytes = fl_room_of(&job->metric) * job->kernels->size;
    size_t bytes = 0;
    plan->queries = fl_reserve(&bytes, rows * (ptrdiff_t)sizeof(filtered_query));
    plan->states = fl_reserve(&bytes, rows * plan->reduction->state_bytes);
    plan->distances =
        fl_reserve(&bytes, fl_min(rows * columns, BUFFERED_PAIRS) * (ptrdiff_t)sizeof(double));
    plan->stream = fl_plan_stream(job, true, fl_max(rows, columns), &bytes);
    plan->x_chunk = fl_reserve(&bytes, job->plan.raw_x * plan->stream.chunk * row_bytes);
    plan->y_chunk = fl_reserve(&bytes, job->plan.raw_y * plan->stream.chunk * row_bytes);
    plan->y_block = fl_reserve(&bytes, job->plan.raw_y * columns * row_bytes);
    if (job->n <= plan->unfiltered - plan->reduction->first_index)
        return bytes;

    fl_plan_filter(&plan->filter, job, rows, columns, &bytes);
    /* A list is made under one limit, which for few neighbours would soon have fallen. */
    plan->most_listed = row_bytes > LISTED_ROW_BYTES ? 1
                        : kept > 0                   ? fl_min(1 + kept, MOST_LISTED)
                                                     : MOST_LISTED;
    plan->listed = fl_reserve(&bytes, MOST_LISTED * LISTED_ROW_BYTES);
    plan->sums_are_distances = plan->filter.is_exact && fl_counts_bits(job->metric.term) &&
                               job->metric.combine == FL_SUM && job->metric.columns < 1 << 20;
    plan->seeds = kept > 0 && kept <= MOST_SEEDED;
    plan->sample = fl_reserve(&bytes, plan->seeds * (kept + 1) * (ptrdiff_t)sizeof(neighbour));
    const bool has_room = plan->filter.job.plan.raw_y;
    plan->compacts =
        job->plan.method != FL_BY_STREAM && (has_room || columns * row_bytes <= COMPACTED_BYTES);
    plan->repeats = fl_reserve(&bytes, plan->compacts * (ptrdiff_t)sizeof(fl_repeats));
    plan->compacted = has_room ? plan->filter.tiling.ready_y
                               : fl_reserve(&bytes, plan->compacts * columns * row_bytes);
    return bytes;
}

fl_status fl_search_exhaustively(fl_context *context, fl_job *job, const fl_reduction *reduction,
                                 ptrdiff_t parts)
{
    fl_simplify_batch(&job->batch);
    if (job->batch.size == 0 || job->m == 0)
        return FL_OK;
    const ptrdiff_t kept = reduction->kept;
    search plan = {.job = job, .reduction = reduction, .parts = parts};
    const bool has_filter = !job->metric.form || job->shortcut;
    const double bulk_cycles = fl_read_cycles(job) + 2 * fl_pair_cycles(job);
    plan.rows_per_single = (ptrdiff_t)fmax(8, SINGLE_CYCLES / bulk_cycles);
    plan.unfiltered = fl_round_up(plan.rows_per_single * kept, bulk_cycles < 30 ? 32 : 8);
    if (!has_filter || (reduction->first_index + job->n) / parts <=
                           plan.unfiltered + (ptrdiff_t)(FILTER_CYCLES / bulk_cycles))
        plan.unfiltered = PTRDIFF_MAX;

    const double n = (double)job->n;
    const double singles = (double)kept * (1 + log(fmax(1, n / (double)fl_max(1, kept))));
    const double unfiltered = (double)fl_min(plan.unfiltered, job->n);
    const double row_cycles = n * fl_filter_cycles(job) +
                              (unfiltered + singles) * fl_read_cycles(job) + 100 * singles + 200;
    const double cycles = (double)job->m * row_cycles + job->plan.raw_y * n * fl_read_cycles(job);
    const ptrdiff_t threads = fl_threads_for(context, (double)job->batch.size * cycles);
    const ptrdiff_t most = fl_min(job->plan.block_rows, 1 + STATE_BYTES / reduction->state_bytes);
    /* Blocks cost the same, so a multiple of the threads keeps them all busy. */
    const ptrdiff_t blocks =
        fl_round_up(fl_ceil_div(job->m, most), fl_ceil_div(threads, parts * job->batch.size));
    const ptrdiff_t unit =
        job->n > plan.unfiltered && job->plan.method != FL_BY_STREAM ? FL_STRIP_ROWS : 1;
    plan.rows = fl_min(job->m, fl_round_up(fl_ceil_div(job->m, blocks), unit));
    plan.columns = fl_min(job->n, job->plan.block_columns);
    plan.blocks = fl_ceil_div(job->m, plan.rows);

    const size_t scratch_bytes = plan_scratch(&plan);
    const ptrdiff_t pieces = plan.blocks * parts;
    return fl_parallel_for(context, &(fl_loop){search_task, &plan, job->batch.size * pieces,
                                               cycles / (double)pieces, scratch_bytes});
}
