/* The batch runner: takes the matrices of a call through an operation's kernels, as the loop of a
 * generalized ufunc does. It packs and converts them, shares the work among the threads, stores
 * the results and reports what went wrong. It knows no mathematics. */
#include "drivers/linalg/runner.h"

#include <math.h>

#include "array/convert.h"
#include "runtime/scratch.h"

static void select_group(const fl_group_job *job, const fl_stack *stack, fl_group *group)
{
    fl_list_matrices(stack, job->first, job->count, job->work.engine->lanes, group->data);
    group->row_stride = stack->row_stride;
    group->col_stride = stack->col_stride;
    group->element = stack->element;
    group->converts = stack->element != job->plan->call->type || !stack->is_aligned;
}

/* Of adjacent floats or doubles. Only the largest exponent carries into the sign. */
static bool are_finite(const char *from, ptrdiff_t bytes, bool is_single)
{
    uint64_t doubles = 0;
    uint32_t floats = 0;
    for (ptrdiff_t at = 0; is_single && at < bytes; at += 4) {
        uint32_t bits;
        memcpy(&bits, from + at, sizeof bits);
        floats |= (bits & 0x7f800000) + 0x800000;
    }
    for (ptrdiff_t at = 0; !is_single && at < bytes; at += 8) {
        uint64_t bits;
        memcpy(&bits, from + at, sizeof bits);
        doubles |= (bits & (uint64_t)0x7ff << 52) + ((uint64_t)1 << 52);
    }
    return !(floats >> 31) && !(doubles >> 63);
}

/* The careful test of some diagonals, for a sum that is not finite: that may also be overflow, or a
 * part that is not read. */
static bool is_finite(const fl_group *a, int lane, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t lowest,
                      ptrdiff_t highest)
{
    enum { PIECE = 64 };
    double parts[2 * PIECE];
    const fl_matrix from = {a->data[lane], a->row_stride, a->col_stride, a->element};
    const fl_matrix to = {(char *)parts, 0, fl_parts(a->element) * (ptrdiff_t)sizeof(double),
                          fl_is_complex(a->element) ? FL_COMPLEX128 : FL_FLOAT64};
    const ptrdiff_t size = fl_element_size(a->element);
    if (!a->converts && a->row_stride == size && a->col_stride != size) {
        const fl_group transpose = {{from.data}, a->col_stride, a->row_stride, a->element, false};
        return is_finite(&transpose, 0, cols, rows, -highest, -lowest);
    }
    const bool is_ready = !a->converts && a->col_stride == size;
    if (is_ready && a->row_stride == cols * size && lowest <= -rows && highest >= cols)
        return are_finite(from.data, rows * cols * size, fl_is_single(a->element));
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t j = fl_max(i + lowest, 0), end = fl_min(i + highest + 1, cols); j < end;
             j += PIECE) {
            const fl_matrix piece = fl_submatrix(from, i, j);
            const ptrdiff_t count = fl_min(PIECE, end - j);
            if (!is_ready)
                fl_convert(FL_BASELINE, &piece, 1, count, &to);
            if (!(is_ready ? are_finite(piece.data, count * size, fl_is_single(a->element))
                           : are_finite(to.data, count * to.column_stride, false)))
                return false;
        }
    return true;
}

static void load_lines(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const fl_group_job *job = untyped;
    const fl_work *w = &job->work;
    const bool by_rows = w->a.row_step > w->a.col_step;
    for (ptrdiff_t part = begin; part < end; part++) {
        const ptrdiff_t row = by_rows * part * FL_PART_LINES, col = !by_rows * part * FL_PART_LINES;
        const fl_group from = fl_subgroup(&w->source, 1, row, col);
        fl_packed to = fl_corner(w->a, row, col, job->plan->real_size);
        ptrdiff_t *lines = by_rows ? &to.rows : &to.cols;
        *lines = fl_min(*lines, FL_PART_LINES);
        if (job->plan->in_place)
            w->engine->sum(&to, &job->part_sums[part]);
        else
            w->engine->load(&from, &to, &job->part_sums[part]);
    }
}

/* Loads a single matrix in parts that a team can share. */
static void load_in_parts(fl_group_job *job)
{
    fl_work *w = &job->work;
    ptrdiff_t parts =
        fl_ceil_div(w->a.row_step > w->a.col_step ? w->a.rows : w->a.cols, FL_PART_LINES);
    if (w->regime == FL_STRIPS)
        parts = fl_load_strips(job);
    else
        fl_execute(&job->executor,
                   &(fl_loop){load_lines, job, parts, job->plan->shared_cycles / (double)parts, 0});
    w->sums[0] = 0;
    for (ptrdiff_t part = 0; part < parts && job->executor.status == FL_OK; part++)
        w->sums[0] += job->part_sums[part];
}

static void load_band(fl_group_job *job)
{
    fl_work *w = &job->work;
    const int lanes = w->engine->lanes;
    const ptrdiff_t n = w->a.cols, size = job->plan->real_size;
    if (w->operation->reads == FL_BAND_STORAGE) {
        const fl_packed diagonals = fl_corner(w->a, -w->lowest, 0, size);
        w->engine->load(&w->source, &diagonals, w->sums);
        /* With other strides, it is the square matrix that it stands for. */
        w->source = fl_subgroup(&w->source, lanes, w->highest, 0);
        w->source.col_stride -= w->source.row_stride;
        return;
    }
    memset(w->sums, 0, sizeof w->sums);
    for (ptrdiff_t k = fl_max(w->lowest, 1 - n); k <= fl_min(w->highest, n - 1); k++) {
        fl_group from = fl_subgroup(&w->source, lanes, fl_max(-k, 0), fl_max(k, 0));
        from.col_stride += from.row_stride;
        fl_packed to = fl_corner(w->a, w->highest - w->lowest - k, fl_max(k, 0), size);
        to.rows = 1, to.cols = n - fl_abs(k);
        double sums[FL_MAX_LANES];
        w->engine->load(&from, &to, sums);
        for (int lane = 0; lane < lanes; lane++)
            w->sums[lane] += sums[lane];
    }
}

/* Whether a lane of an input, whose sum was not finite, has an infinity or a NaN anywhere. */
static bool is_wholly_finite(const fl_group_job *job, const fl_stack *stack, int lane)
{
    fl_group group;
    select_group(job, stack, &group);
    return is_finite(&group, lane, stack->rows, stack->cols, -stack->rows, stack->cols);
}

/* Brings the matrices to where they are factored or used, and starts their info. */
static void load_a(fl_group_job *job)
{
    const fl_linalg_plan *plan = job->plan;
    const fl_linalg_call *call = plan->call;
    fl_work *w = &job->work;
    select_group(job, &call->a, &w->source);
    if (plan->in_place)
        w->a.data = fl_matrix_at(plan->in_place, job->first);
    if (plan->shared_cycles > 0 || w->regime == FL_STRIPS)
        load_in_parts(job);
    else if (fl_reads_band(w->operation))
        load_band(job);
    else if (plan->in_place != &call->a)
        w->engine->load(&w->source, &w->a, w->sums);

    memset(w->info, 0, sizeof w->info);
    const ptrdiff_t rows = fl_reads_band(w->operation) ? w->a.cols : w->a.rows;
    for (int lane = 0; call->check && lane < job->count; lane++)
        if (!isfinite(w->sums[lane]) &&
            !(call->check == FL_CHECK_ALL
                  ? is_wholly_finite(job, &call->a, lane)
                  : is_finite(&w->source, lane, rows, w->a.cols, w->lowest, w->highest)))
            w->info[lane] = FL_NOT_FINITE;
}

static void load_input(fl_group_job *job, int k)
{
    const fl_linalg_call *call = job->plan->call;
    const fl_stack *stack = &call->inputs[k];
    fl_work *w = &job->work;
    const ptrdiff_t lanes = w->engine->lanes;
    fl_group from;
    select_group(job, stack, &from);
    if (w->operation->inputs[k] == FL_PIVOTS) {
        int32_t *pivots = w->pivots;
        for (ptrdiff_t lane = 0, rows = stack->rows; lane < lanes; lane++)
            for (ptrdiff_t i = 0; i < rows; i++)
                pivots[i * lanes + lane] =
                    (int32_t)fl_read_pivot(from.element, from.data[lane] + i * from.row_stride);
        return;
    }
    double sums[FL_MAX_LANES];
    w->engine->load(&from, &w->inputs[k], sums);
    for (int lane = 0; call->check && lane < job->count; lane++)
        if (!isfinite(sums[lane]) &&
            !(call->check == FL_CHECK_ALL
                  ? is_wholly_finite(job, stack, lane)
                  : is_finite(&from, lane, stack->rows, stack->cols, w->lowest, w->highest)))
            w->info[lane] = FL_NOT_FINITE;
}

FL_INLINE void store_items(const char *from, ptrdiff_t lanes, ptrdiff_t rows, const fl_group *to,
                           ptrdiff_t size)
{
    for (ptrdiff_t i = 0, stride = to->row_stride; i < rows; i++)
        for (ptrdiff_t lane = 0; lane < lanes; lane++, from += size)
            memcpy(to->data[lane] + i * stride, from, (size_t)size);
}

static void store_output(const fl_group_job *job, int k)
{
    const fl_work *w = &job->work;
    const fl_stack *stack = &job->plan->call->outputs[k];
    const fl_operand_kind kind = w->operation->outputs[k];
    fl_group to;
    select_group(job, stack, &to);
    if (kind == FL_PIVOTS || kind == FL_ITEMS) {
        const char *items = kind == FL_PIVOTS ? (char *)w->pivots : w->outputs[k].data;
#define STORE(size) store_items(items, w->engine->lanes, stack->rows, &to, size)
        FL_WITH_CONSTANT_SIZE(stack->item_size, STORE)
#undef STORE
    } else if (stack != job->plan->in_place) {
        w->engine->store(kind == FL_FACTORS ? &w->a : &w->outputs[k], &to);
    }
}

static void run_kernel(fl_group_job *job)
{
    const fl_linalg_plan *plan = job->plan;
    fl_work *w = &job->work;
    const fl_operation *op = w->operation;
    /* The next group's operands and this one's results are fetched, while they are whole groups. A
     * substitution is too brief for its own results. */
    const bool has_next = job->first + 2 * job->count <= plan->call->a.count;
    for (int run = 0; run < FL_FETCHED_RUNS; run++)
        if ((w->ahead.share[run] = has_next ? plan->shares[run] : 0)) {
            const bool is_own = run == 1 && !fl_only_substitutes(op);
            w->ahead.start[run] =
                fl_matrix_at(plan->fetched[run], job->first + (is_own ? 0 : job->count));
        }

    if (w->regime == FL_STRIPS)
        fl_factor_strips(job);
    else
        (w->lapack ? op->lapack : w->regime == FL_BLOCKED ? op->blocked : op->lanes)(w);
    if (op->finish && job->executor.status == FL_OK)
        op->finish(w);
}

/* Only what is not 0 is written, so that the rest takes no memory. */
void fl_report_info(fl_linalg_call *call, ptrdiff_t first, int count, const int32_t info[],
                    const double rcond[])
{
    const ptrdiff_t *chosen = call->a.chosen;
    for (int k = 0; k < count; k++) {
        const ptrdiff_t place = chosen ? chosen[first + k] : first + k;
        if (info[k] == FL_ILL_CONDITIONED)
            call->rcond[place] = rcond[k];
        if (info[k] && !call->info[place])
            call->info[place] = info[k];
    }
    if (!call->any_info) /* the threads would fight over a line that each kept writing */
        call->any_info = true;
}

static void report_info(const fl_group_job *job, bool checks_condition, const double inverse_sums[])
{
    fl_linalg_call *call = job->plan->call;
    double rcond[FL_MAX_LANES];
    const unsigned ill = checks_condition && call->rcond
                             ? call->condition_check(&job->work, inverse_sums, rcond)
                             : 0;
    int32_t info[FL_MAX_LANES], any = (int32_t)ill;
    for (int lane = 0; lane < FL_MAX_LANES; lane++)
        any |= job->work.info[lane];
    if (!any)
        return;
    for (int lane = 0; lane < job->count; lane++)
        info[lane] = ill >> lane & 1 ? FL_ILL_CONDITIONED : job->work.info[lane];
    fl_report_info(call, job->first, job->count, info, rcond);
}

/* Does all for a group but its solutions. */
static void start_group(fl_group_job *job, ptrdiff_t group, bool checks_condition)
{
    const fl_linalg_call *call = job->plan->call;
    const int32_t *info = job->work.info;
    job->first = group * call->engine->lanes;
    job->count = (int)fl_min(call->engine->lanes, call->a.count - job->first);
    job->is_solvable = false;

    load_a(job);
    for (int k = 0; k < call->input_count; k++)
        load_input(job, k);
    const bool is_wanted = job->count > 1 || info[0] == 0;
    if (is_wanted && job->executor.status == FL_OK)
        run_kernel(job);
    if (job->executor.status != FL_OK)
        return;
    report_info(job, is_wanted && checks_condition, NULL);
    for (int k = 0; is_wanted && k < call->output_count; k++)
        store_output(job, k);
    job->is_solvable = job->count > 1 || info[0] == 0;
}

/* Columns of the group's matrices in `stack`, or rows if transposed: the chunk with this index. */
static void select_chunk(const fl_group_job *job, const fl_stack *stack, bool transposed,
                         ptrdiff_t index, fl_group *chunk)
{
    const fl_linalg_plan *plan = job->plan;
    const ptrdiff_t repeats = plan->repeats, width = plan->chunk.cols;
    const int lanes = job->work.engine->lanes;
    select_group(job, stack, chunk);
    if (transposed)
        chunk->row_stride = stack->col_stride, chunk->col_stride = stack->row_stride;
    if (repeats == 1 && !plan->lane_chunks) {
        if (index > 0)
            *chunk = fl_subgroup(chunk, lanes, 0, index * width);
        return;
    }
    for (int lane = 0; lane < lanes; lane++) {
        const ptrdiff_t own =
            plan->lane_chunks ? fl_min(index * lanes + lane, plan->lane_chunks - 1) : index;
        const ptrdiff_t matrix = job->first + fl_min(lane, job->count - 1);
        /* The last chunk overlaps the one before, so that all are as wide. */
        const ptrdiff_t first = fl_min(own / repeats * width, stack->cols - width);
        chunk->data[lane] =
            fl_matrix_at(stack, matrix * repeats + own % repeats) + first * chunk->col_stride;
    }
}

/* Adds the sums of the solution to `totals`, unless that is NULL. */
static void solve_chunk(const fl_group_job *job, ptrdiff_t index, void *scratch, double totals[])
{
    fl_linalg_call *call = job->plan->call;
    const fl_work *w = &job->work;
    fl_packed x = job->plan->chunk;
    const ptrdiff_t first = index * x.cols, rows = x.rows;
    x.data = scratch;
    if (job->plan->repeats == 1 && !job->plan->lane_chunks)
        x.cols = fl_min(x.cols, call->x.cols - first);

    fl_group chunk;
    double sums[FL_MAX_LANES];
    fl_system system = {.transpose = call->options.transpose, .conjugate = call->options.conjugate};
    if (call->inverts) {
        w->engine->set_identity(&x, first);
        system = (fl_system){.transpose = true, .is_identity = true, .first_row = first};
    } else {
        select_chunk(job, &call->b, false, index, &chunk);
        x.rows = call->b.rows;
        w->engine->load(&chunk, &x, sums);
        const int in_use = job->plan->lane_chunks ? w->engine->lanes : job->count;
        for (int lane = 0; call->check_b && lane < in_use; lane++)
            if (!isfinite(sums[lane]) && !is_finite(&chunk, lane, x.rows, x.cols, -x.rows, x.cols))
                call->b_not_finite = true;
        x.rows = rows;
    }
    fl_lookahead ahead = w->ahead;
    if (fl_only_substitutes(w->operation) && ahead.share[0] > 0) {
        for (int run = 0; run < FL_FETCHED_RUNS; run++)
            ahead.start[run] += ahead.share[run] * first * fl_steps_of_a_column(call);
        system.ahead = &ahead;
    }
    w->operation->solve(w, system, &x);
    if (totals) {
        w->engine->sum(&x, sums);
        for (int lane = 0; lane < w->engine->lanes; lane++)
            totals[lane] += sums[lane];
    }
    select_chunk(job, &call->x, call->inverts, index, &chunk);
    x.rows = call->x.rows;
    w->engine->store(&x, &chunk);
}

/* Each thread takes whole groups. */
static void run_groups(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const fl_linalg_plan *plan = untyped;
    fl_group_job job;
    fl_place_arrays(plan, worker->scratch, &job);
    job.executor = (fl_executor){NULL, worker, FL_OK};
    /* An inverse bounds its own norm, if it is computed whole and leaves the matrix to look at. */
    const fl_linalg_call *call = plan->call;
    const bool checks_last = call->inverts && call->rcond && call->regime != FL_LAPACK &&
                             call->operation->reads <= FL_UPPER_TRIANGLE &&
                             call->x.batch.data != call->a.batch.data;
    for (ptrdiff_t group = begin; group < end && job.executor.status == FL_OK; group++) {
        double sums[FL_MAX_LANES] = {0};
        start_group(&job, group, !checks_last);
        for (ptrdiff_t chunk = 0; job.is_solvable && chunk < plan->chunks; chunk++) {
            if (chunk > 0 && fl_cancelled(worker))
                return;
            solve_chunk(&job, chunk, (char *)worker->scratch + plan->group_bytes,
                        checks_last ? sums : NULL);
        }
        if (checks_last && job.is_solvable)
            report_info(&job, true, sums);
    }
}

static void start_groups(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    fl_group_job *jobs = (fl_group_job *)untyped;
    for (ptrdiff_t group = begin; group < end; group++) {
        jobs[group].executor = (fl_executor){NULL, worker, FL_OK};
        start_group(&jobs[group], group, true);
    }
}

static void solve_chunks(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const fl_group_job *jobs = untyped;
    for (ptrdiff_t item = begin, chunks = jobs->plan->chunks; item < end; item++)
        if (jobs[item / chunks].is_solvable)
            solve_chunk(&jobs[item / chunks], item % chunks, worker->scratch, NULL);
}

/* The threads start `held` groups, which is one as a team or all side by side, and then divide the
 * chunks of those. */
static fl_status run_in_phases(fl_context *context, const fl_linalg_plan *plan, ptrdiff_t held)
{
    size_t list_bytes = 0;
    fl_reserve(&list_bytes, held * (ptrdiff_t)sizeof(fl_group_job));
    fl_group_job *jobs = fl_allocate(list_bytes + (size_t)held * plan->group_bytes);
    if (!jobs)
        return FL_NO_MEMORY;
    for (ptrdiff_t k = 0; k < held; k++)
        fl_place_arrays(plan, (char *)jobs + list_bytes + (size_t)k * plan->group_bytes, &jobs[k]);
    fl_status status = FL_OK;
    for (ptrdiff_t group = 0; group < plan->groups && status == FL_OK; group += held) {
        if (held > 1) {
            status = fl_parallel_for(context,
                                     &(fl_loop){start_groups, jobs, held, plan->factor_cycles, 0});
        } else {
            jobs->executor = (fl_executor){context, NULL, FL_OK};
            start_group(jobs, group, true);
            status = jobs->executor.status;
        }
        if (status == FL_OK)
            status = fl_parallel_for(context, &(fl_loop){solve_chunks, jobs, held * plan->chunks,
                                                         plan->chunk_cycles, plan->chunk_bytes});
    }
    fl_free(jobs);
    return status;
}

/* The cycles that a loop takes, in rounds of one item per thread. */
static double duration(const fl_context *context, ptrdiff_t items, double item_cycles)
{
    const int threads = fl_threads_for(context, (double)items * item_cycles);
    return (double)fl_ceil_div(items, threads) * item_cycles;
}

/* Shares the work out in the way that should end first. */
static fl_status run_plan(fl_context *context, const fl_linalg_plan *plan)
{
    const ptrdiff_t groups = plan->groups, chunks = plan->chunks;
    const double factor = plan->factor_cycles, chunk = plan->chunk_cycles;
    const double whole = factor + (double)chunks * chunk, shared = plan->shared_cycles;
    const double team_factor = factor - shared + shared / fl_threads_for(context, shared);

    const double by_groups = 0.9 * duration(context, groups, whole); /* it has the fewest joins */
    const double as_team = (double)groups * (team_factor + duration(context, chunks, chunk));
    if (groups > 1 && groups < context->threads &&
        duration(context, groups, factor) + duration(context, groups * chunks, chunk) <
            fmin(by_groups, as_team))
        return run_in_phases(context, plan, groups);
    if (as_team < by_groups)
        return run_in_phases(context, plan, 1);
    return fl_parallel_for(context, &(fl_loop){run_groups, plan, groups, whole,
                                               plan->group_bytes + plan->chunk_bytes});
}

static fl_status run_packed(fl_context *context, fl_linalg_call *call)
{
    fl_linalg_plan plan;
    const fl_status status = fl_plan_layout(call, &plan);
    return status == FL_OK ? run_plan(context, &plan) : status;
}

fl_status fl_run_operation(fl_context *context, fl_linalg_call *call)
{
    call->any_info = call->b_not_finite = false;
    call->overflow = call->underflow = call->invalid = false;
    if (call->operation->direct)
        return fl_run_direct(context, call);
    /* LAPACK has threads of its own, which ours would only fight with. */
    if (call->regime == FL_LAPACK)
        context->threads = 1;
    const fl_status status = (fl_is_unrolled(call) ? fl_run_unrolled : run_packed)(context, call);
    const fl_read_part part = call->operation->reads;
    if (status == FL_OK && call->inverts &&
        (part == FL_SYMMETRIC_UPPER || part == FL_HERMITIAN_UPPER))
        return fl_mirror_upper(context, &call->x, part == FL_HERMITIAN_UPPER);
    return status;
}
