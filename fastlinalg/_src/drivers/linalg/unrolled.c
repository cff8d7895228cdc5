/* The runner's way with the smallest matrices. An unrolled kernel does all for a block of them, so
 * this only lists where they lie and reports their info. */
#include "drivers/linalg/runner.h"

bool fl_is_unrolled(const fl_linalg_call *call)
{
    const fl_stack *a = &call->a;
    return call->regime == FL_LANES && call->operation->unrolled && a->rows == a->cols &&
           a->rows >= 2 && a->rows <= FL_MAX_UNROLLED &&
           (!call->operation->solve ||
            (call->x.count == a->count && call->x.cols <= FL_MAX_UNROLLED));
}

static bool has_no_gaps(const fl_linalg_call *call, const fl_stack *a)
{
    const ptrdiff_t size = a->item_size;
    return a->element == call->type && a->is_aligned &&
           ((a->row_stride == size && (a->cols == 1 || a->col_stride == a->rows * size)) ||
            (a->col_stride == size && a->row_stride == a->cols * size));
}

static bool is_fused(const fl_linalg_call *call)
{
    if (!call->operation->fused || call->a.rows > FL_MAX_FUSED || !has_no_gaps(call, &call->a))
        return false;
    return !call->operation->solve ||
           (!call->options.transpose && has_no_gaps(call, &call->x) &&
            (call->inverts || (call->columns == 1 && has_no_gaps(call, &call->b))));
}

/* At most a block of a call's matrices: those from `first` on, or those so much further. */
typedef struct {
    ptrdiff_t first;
    int count;
    const ptrdiff_t *offsets; /* or NULL */
} selection;

static ptrdiff_t offset_of(selection s, int k) { return s.offsets ? s.offsets[k] : k; }

static void list_matrices(const fl_linalg_call *call, const fl_stack *stack, selection s,
                          bool transposes, fl_block_operand *to)
{
    const int lanes = call->engine->lanes;
    if (s.offsets)
        for (int k = 0; k < s.count || k & (lanes - 1); k++)
            to->data[k] = fl_matrix_at(stack, s.first + s.offsets[fl_min(k, s.count - 1)]);
    else
        fl_list_matrices(stack, s.first, s.count, lanes, to->data);
    to->row_stride = transposes ? stack->col_stride : stack->row_stride;
    to->col_stride = transposes ? stack->row_stride : stack->col_stride;
    to->element = stack->element;
    to->converts = stack->element != call->type || !stack->is_aligned;
}

/* The kernels know only upper triangles, so lower ones are transposed. */
static void prepare(const fl_linalg_call *call, selection s, bool is_lower, fl_unrolled_work *w)
{
    const bool solves = call->operation->solve != NULL;
    w->transpose = call->options.transpose != is_lower;
    w->unit_diagonal = call->options.unit_diagonal, w->check_pivots = call->options.check_pivots;
    w->count = s.count, w->order = (int)call->a.rows, w->columns = solves ? (int)call->columns : 0;
    w->inverts = call->inverts, w->check_b = call->check_b;
    w->check = call->check != FL_CHECK_NOTHING, w->check_unread = call->check == FL_CHECK_ALL;
    w->check_condition = call->rcond != NULL;
    w->stops_at_triangle = call->finds_triangles;
    list_matrices(call, &call->a, s, is_lower, &w->a);
    if (solves && !call->inverts)
        list_matrices(call, &call->b, s, false, &w->b);
    for (int k = 0; k < (solves ? 1 : call->output_count); k++)
        list_matrices(call, solves ? &call->x : &call->outputs[k], s, is_lower && call->inverts,
                      &w->outputs[k]);
}

/* Returns the number of matrices with something to report. */
static int run_kernel(fl_linalg_call *call, const fl_operation *op, selection s,
                      fl_unrolled_work *w)
{
    w->any_info = w->b_not_finite = false;
    memset(w->info, 0, (size_t)fl_round_up(s.count, FL_MAX_LANES) * sizeof *w->info);
    op->unrolled(w);
    if (w->b_not_finite)
        call->b_not_finite = true;
    if (!w->any_info)
        return 0;
    if (!s.offsets)
        fl_report_info(call, s.first, w->count, w->info, w->rcond);
    int reported = 0;
    for (int k = 0; k < w->count; k++) {
        if (s.offsets && w->info[k])
            fl_report_info(call, s.first + s.offsets[k], 1, &w->info[k], &w->rcond[k]);
        reported += w->info[k] != 0;
    }
    return reported;
}

/* Gives each matrix from number `done` on the kernel for its structure. Returns how many were
 * triangles. */
static int run_by_structure(fl_linalg_call *call, selection s, int done, fl_unrolled_work *w)
{
    static const int structures[] = {FL_UPPER, FL_LOWER, FL_GENERAL};
    uint8_t found[FL_UNROLLED_BLOCK];
    fl_find_triangles(&call->a, w->a.data + done, s.count - done, found + done);
    ptrdiff_t offsets[FL_UNROLLED_BLOCK];
    selection some = {s.first, 0, offsets};
    for (int i = 0; i < 3; i++) {
        some.count = 0;
        for (int k = done; k < s.count; k++) {
            offsets[some.count] = offset_of(s, k);
            some.count += found[k] == structures[i];
        }
        if (some.count == 0)
            continue;
        prepare(call, some, structures[i] == FL_LOWER, w);
        w->stops_at_triangle = false;
        run_kernel(call, structures[i] == FL_GENERAL ? call->operation : call->for_triangles, some,
                   w);
    }
    return s.count - done - some.count;
}

static void run_blocks(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    fl_linalg_call *call = (fl_linalg_call *)untyped;
    const bool fuses = is_fused(call);
    /* A block is likely to be like the one before. */
    bool expects_triangles = false, expects_failures = false;
    fl_unrolled_work w;
    for (ptrdiff_t block = begin; block < end; block++) {
        const ptrdiff_t first = block * FL_UNROLLED_BLOCK;
        selection s = {first, (int)fl_min(FL_UNROLLED_BLOCK, call->a.count - first), NULL};
        prepare(call, s, false, &w);
        ptrdiff_t declined[FL_UNROLLED_BLOCK];
        if (fuses && !expects_triangles && !expects_failures) {
            s = (selection){first, call->operation->fused(&w, declined), declined};
            if (s.count == 0)
                continue;
            prepare(call, s, false, &w);
        }
        if (expects_triangles)
            w.count = 0;
        else
            expects_failures = run_kernel(call, call->operation, s, &w) > FL_UNROLLED_BLOCK / 2;
        if (w.count < s.count)
            expects_triangles = run_by_structure(call, s, w.count, &w) > FL_UNROLLED_BLOCK / 2;
    }
}

fl_status fl_run_unrolled(fl_context *context, fl_linalg_call *call)
{
    const ptrdiff_t blocks = fl_ceil_div(call->a.count, FL_UNROLLED_BLOCK);
    const double cycles =
        (double)(FL_UNROLLED_BLOCK * call->a.rows * (call->a.cols + call->columns)) *
        (1 + 16.0 / call->engine->lanes);
    return fl_parallel_for(context, &(fl_loop){run_blocks, call, blocks, cycles, 0});
}
