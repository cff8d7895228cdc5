/* How the batch runner lays a call out: the order and padding of each packed matrix, what can stay
 * in the caller's memory, the scratch, and what it all costs. */
#include <math.h>

#include "drivers/linalg/runner.h"
#include "runtime/scratch.h"

enum {
    CHUNK_BYTES = 16 << 10,
    MAX_LANES_CHUNK_BYTES = 1 << 20, /* these two bind only for long bands */
    MAX_LAPACK_CHUNK_BYTES = 32 << 20,
    LAPACK_CHUNK_COLUMNS = 256,
    /* Rows a multiple of this apart would compete for a few sets of the cache. */
    CONFLICT_BYTES = 256,
    LANES_CONFLICT_BYTES = 1 << 10,
    /* A larger group, fetched ahead, would push the present one out of the cache. */
    LOOKAHEAD_BYTES = 512 << 10,
};

static bool has_lanes_kernel(const fl_linalg_call *call) { return call->regime <= FL_SCALAR; }

bool fl_packs_by_rows(const fl_linalg_call *call)
{
    const fl_operation *op = call->operation;
    const bool needs_rows = call->regime == FL_BLOCKED || call->regime == FL_STRIPS;
    if (op->is_factored || (op->takes_columns && !needs_rows))
        return fl_lies_by_rows(&call->a);
    if (op->iterates && call->regime == FL_BLOCKED) /* the long side then needs little padding */
        return call->a.rows <= call->a.cols;
    return call->regime != FL_LAPACK && !fl_reads_band(op);
}

static fl_packed dense(const fl_linalg_plan *plan, ptrdiff_t rows, ptrdiff_t cols, bool by_rows)
{
    const ptrdiff_t step = plan->element_bytes / plan->real_size;
    ptrdiff_t length = by_rows ? cols : rows;
    if (plan->call->regime == FL_LANES && length * plan->element_bytes % LANES_CONFLICT_BYTES == 0)
        length++;
    return (fl_packed){NULL, rows, cols, by_rows ? length * step : step,
                       by_rows ? step : length * step};
}

/* A matrix that a kernel writes: by rows, which the blocked engine needs padded. */
static fl_packed writable(const fl_linalg_plan *plan, ptrdiff_t rows, ptrdiff_t cols, bool by_rows)
{
    if (has_lanes_kernel(plan->call) || plan->call->regime == FL_LAPACK || !by_rows)
        return dense(plan, rows, cols, by_rows);
    ptrdiff_t length = fl_round_up(cols, plan->call->engine->padding);
    if (length * plan->element_bytes % CONFLICT_BYTES == 0)
        length += FL_CACHE_LINE / plan->element_bytes;
    const ptrdiff_t parts = fl_parts(plan->call->type);
    return (fl_packed){NULL, rows, cols, length * parts, parts};
}

/* The elements from one line of a matrix to the next, if those of a line are adjacent, or else 0.
 */
static ptrdiff_t leading_dimension(const fl_stack *a, bool by_rows)
{
    const ptrdiff_t along = by_rows ? a->col_stride : a->row_stride;
    const ptrdiff_t across = by_rows ? a->row_stride : a->col_stride;
    return along == a->item_size && across % along == 0 ? across / along : 0;
}

static void lay_out_a(fl_linalg_plan *plan)
{
    const fl_linalg_call *call = plan->call;
    const fl_operation *op = call->operation;
    const fl_stack *a = &call->a;
    const bool by_rows = fl_packs_by_rows(call);
    const ptrdiff_t length = by_rows ? a->cols : a->rows;
    if (op->is_factored && !has_lanes_kernel(call) && a->element == call->type && a->is_aligned &&
        leading_dimension(a, by_rows) >= length && leading_dimension(a, by_rows) <= INT32_MAX &&
        !(plan->x && plan->x->batch.data == a->batch.data))
        plan->in_place = a;
    for (int k = 0; k < call->output_count; k++)
        if (op->outputs[k] == FL_FACTORS &&
            (call->regime == FL_STRIPS ||
             (call->regime == FL_LAPACK &&
              leading_dimension(&call->outputs[k], by_rows) == length)))
            plan->in_place = &call->outputs[k];

    fl_work *w = &plan->shapes;
    const ptrdiff_t below = call->options.below, above = call->options.above;
    if (plan->in_place)
        w->a = (fl_packed){NULL, a->rows, a->cols, plan->in_place->row_stride / plan->real_size,
                           plan->in_place->col_stride / plan->real_size};
    else if (fl_reads_band(op))
        w->a = dense(plan, 2 * below + above + 1, a->cols, false);
    else
        w->a = (op->is_factored ? dense : writable)(plan, a->rows, a->cols, by_rows);
    w->lowest = fl_reads_band(op)       ? -below
                : op->reads == FL_WHOLE ? -a->rows
                                        : call->options.unit_diagonal;
    w->highest = fl_reads_band(op) ? above : a->cols;
}

/* Whether the lanes all hold the same matrix, and can divide its right-hand sides. */
static bool divides_chunks(const fl_linalg_call *call)
{
    return call->regime == FL_LANES && call->a.count == 1 && call->operation->reflects;
}

static fl_packed lay_out_chunk(const fl_linalg_plan *plan)
{
    const fl_linalg_call *call = plan->call;
    const ptrdiff_t n = fl_max(plan->x->rows, call->inverts ? 0 : call->b.rows);
    const ptrdiff_t column_bytes = n * plan->element_bytes;
    ptrdiff_t cols = fl_round_up(1 + CHUNK_BYTES / column_bytes, call->engine->strip_width);
    if (call->regime == FL_LAPACK)
        cols = fl_min(LAPACK_CHUNK_COLUMNS, 1 + MAX_LAPACK_CHUNK_BYTES / column_bytes);
    else if (has_lanes_kernel(call))
        cols = fl_min(cols, 1 + MAX_LANES_CHUNK_BYTES / column_bytes);
    cols = fl_min(cols, plan->x->cols);
    if (divides_chunks(call))
        cols = fl_min(fl_min(cols, call->engine->lanes),
                      fl_ceil_div(plan->x->cols * plan->x->count, call->engine->lanes));
    if (call->operation->reflects) {
        const ptrdiff_t padding = call->engine->padding;
        return dense(plan, fl_round_up(n, padding) + fl_round_up(call->a.cols, padding), cols,
                     false);
    }
    if (has_lanes_kernel(call)) /* an inverse is computed transposed */
        return dense(plan, n, cols, fl_lies_by_rows(plan->x) != call->inverts);
    /* Up to this many right-hand sides are faster one by one than padded to a vector. */
    const ptrdiff_t few = n < 128 ? 2 : n < 256 ? 3 : fl_max(3, 3 * call->engine->padding / 8);
    return writable(plan, n, cols, cols > few && call->regime != FL_LAPACK);
}

static ptrdiff_t bytes_of(const fl_linalg_plan *plan, const fl_packed *a)
{
    return fl_max(a->rows * a->row_step, a->cols * a->col_step) * plan->real_size;
}

static void *take(char *scratch, size_t *total, ptrdiff_t bytes)
{
    const size_t offset = fl_reserve(total, bytes);
    return scratch ? scratch + offset : NULL;
}

/* The steps of a factorization. */
static ptrdiff_t steps(const fl_linalg_call *call)
{
    return fl_reads_band(call->operation) ? call->a.cols : fl_min(call->a.rows, call->a.cols);
}

size_t fl_place_arrays(const fl_linalg_plan *plan, char *scratch, fl_group_job *job)
{
    const fl_linalg_call *call = plan->call;
    const ptrdiff_t lanes = call->engine->lanes, width = call->engine->strip_width;
    const ptrdiff_t rows = call->a.rows, cols = call->a.cols;
    size_t total = 0;
    fl_work *w = &job->work;
    *w = plan->shapes;
    job->plan = plan;
    w->a.data = take(scratch, &total, plan->in_place ? 0 : bytes_of(plan, &w->a));
    for (int k = 0; k < call->input_count; k++)
        w->inputs[k].data = take(scratch, &total, bytes_of(plan, &w->inputs[k]));
    for (int k = 0; k < call->output_count; k++) {
        const fl_stack *to = &call->outputs[k];
        const bool is_items = call->operation->outputs[k] == FL_ITEMS;
        w->outputs[k].data =
            take(scratch, &total,
                 is_items ? to->rows * lanes * to->item_size : bytes_of(plan, &w->outputs[k]));
    }
    w->pivots = take(scratch, &total, steps(call) * lanes * (w->lapack ? 8 : 4));
    w->workspace = take(scratch, &total, w->workspace_bytes);
    w->vectors.data = take(scratch, &total, bytes_of(plan, &w->vectors));
    if (has_lanes_kernel(call))
        return total;
    const ptrdiff_t strips = call->regime == FL_STRIPS ? fl_ceil_div(cols, width) : 0;
    const ptrdiff_t parts =
        strips ? strips * fl_ceil_div(rows, width) : fl_ceil_div(fl_max(rows, cols), FL_PART_LINES);
    job->strips = take(scratch, &total, strips * width * rows * plan->element_bytes);
    job->part_sums = take(scratch, &total, parts * (ptrdiff_t)sizeof(double));
    return total;
}

/* Plans to fetch a group of `stack` during each factorization, unless that is unwise. */
static void plan_lookahead(fl_linalg_plan *plan, int run, const fl_stack *stack)
{
    const fl_linalg_call *call = plan->call;
    const ptrdiff_t stride = stack->batch.strides[0], lanes = call->engine->lanes;
    if (!stack->chosen && stack->batch.ndim == 1 && stride > 0 &&
        stride <= LOOKAHEAD_BYTES / lanes &&
        stride <= 2 * stack->rows * stack->cols * stack->item_size) {
        plan->fetched[run] = stack;
        plan->shares[run] =
            fl_only_substitutes(call->operation)
                ? fl_ceil_div(stride * lanes, fl_steps_of_a_column(call) * plan->x->cols)
                : stride * lanes / fl_max(steps(call), 1);
    }
}

static void estimate_costs(fl_linalg_plan *plan)
{
    const fl_linalg_call *call = plan->call;
    const fl_work *w = &plan->shapes;
    const double n = (double)w->a.cols, elements = (double)w->a.rows * n;
    const double parts = (double)fl_parts(call->type), vector = call->engine->padding;
    const double move = parts * 3 / vector, multiply = parts * parts / vector;
    const double overhead = 100 + 40 * n;

    const bool reads = plan->in_place != &call->a || call->check || call->rcond;
    const double load_cycles = reads ? elements * move : 0;
    plan->factor_cycles = overhead + load_cycles;
    if (call->operation->multiply_adds)
        plan->factor_cycles += overhead + call->operation->multiply_adds(w) * multiply;
    if (!has_lanes_kernel(call) && call->operation->is_factored)
        plan->shared_cycles = load_cycles;
    else if (call->regime ==
             FL_STRIPS) /* all but the panels, which take about three strips' time */
        plan->shared_cycles = plan->factor_cycles * fmax(1 - 3 * call->engine->strip_width / n, 0);
    plan->chunk_cycles = overhead + (double)plan->chunk.cols * (2 * n * move + elements * multiply);
}

fl_status fl_plan_layout(fl_linalg_call *call, fl_linalg_plan *plan)
{
    const fl_operation *op = call->operation;
    fl_stack *a = &call->a;
    if (op->takes_transpose &&
        (fl_packs_by_rows(call) ? a->row_stride : a->col_stride) == a->item_size)
        fl_transpose_stack(a);
    *plan = (fl_linalg_plan){
        .call = call,
        .shapes = {op, &call->options, call->engine,
                   call->regime == FL_LAPACK ? &call->lapack : NULL, call->regime},
        .x = op->solve ? &call->x : NULL,
        .groups = fl_ceil_div(a->count, call->engine->lanes),
        .real_size = fl_element_size(fl_part_of(call->type)),
        .element_bytes = fl_element_size(call->type) * call->engine->lanes,
    };
    if ((double)a->rows * (double)a->cols * (double)plan->element_bytes > 0x1p56)
        return FL_NO_MEMORY; /* before a size overflows */

    fl_work *w = &plan->shapes;
    lay_out_a(plan);
    for (int k = 0; k < call->input_count; k++)
        if (op->inputs[k] == FL_MATRIX)
            w->inputs[k] = writable(plan, call->inputs[k].rows, call->inputs[k].cols, !w->lapack);
    for (int k = 0; k < call->output_count; k++) {
        const fl_stack *to = &call->outputs[k];
        w->outputs[k] = op->outputs[k] == FL_MATRIX
                            ? writable(plan, to->rows, to->cols, !w->lapack)
                            : (fl_packed){.rows = to->rows, .cols = to->cols};
        w->output_types[k] = to->element;
    }
    if (call->rcond || op->finish)
        w->vectors = dense(plan, a->cols, 2, false);
    w->workspace_bytes = op->workspace ? op->workspace(w) : 0;
    if (plan->x) {
        plan->chunk = lay_out_chunk(plan);
        plan->repeats = a->count ? plan->x->count / a->count : 1;
        plan->chunks = fl_ceil_div(plan->x->cols, plan->chunk.cols) * plan->repeats;
        if (divides_chunks(call)) {
            plan->lane_chunks = plan->chunks;
            plan->chunks = fl_ceil_div(plan->chunks, call->engine->lanes);
        }
    }
    fl_group_job job;
    plan->group_bytes = fl_place_arrays(plan, NULL, &job);
    plan->chunk_bytes = (size_t)bytes_of(plan, &plan->chunk);
    estimate_costs(plan);
    if (plan->groups > 1 && op->reads != FL_BAND) {
        plan_lookahead(plan, 0, a);
        const fl_stack *largest = plan->x && op->reflects ? &call->b : plan->x;
        for (int k = 0; !plan->x && k < call->output_count; k++) {
            const fl_stack *to = &call->outputs[k];
            if (op->outputs[k] != FL_ITEMS &&
                (!largest || to->rows * to->cols > largest->rows * largest->cols))
                largest = to;
        }
        if (largest)
            plan_lookahead(plan, 1, largest);
        if (plan->x && !call->inverts && !op->reflects && plan->repeats == 1)
            plan_lookahead(plan, 2, &call->b);
    }
    return FL_OK;
}
