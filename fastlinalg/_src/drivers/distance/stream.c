/* Distances pair by pair: convert and transform a chunk of rows, sum, and recompute what is
 * flagged. */
#include "drivers/distance/stream.h"

#include <math.h>
#include <stdlib.h>

enum {
    CHUNK_BYTES = 16 << 10,
    PAIR_TERMS = 128, /* that take as long as a call for one pair */
};

/* Whether the kernels can read an operand in place, apart from the transform. */
static bool is_working(const fl_job *job, fl_operand operand)
{
    const fl_matrix *a = &job->operands[operand], working = fl_working_matrix(job, NULL, 0);
    uintptr_t addresses = (uintptr_t)a->data | (uintptr_t)a->row_stride;
    for (int axis = 0; axis < job->batch.axes; axis++)
        addresses |= (uintptr_t)job->batch.strides[axis][operand];
    if (fl_packs_bytes(&job->metric, a))
        return true;
    return a->element == working.element && addresses % (uintptr_t)job->kernels->size == 0 &&
           (a->column_stride == working.column_stride || job->metric.columns <= 1);
}

static bool lies_by_columns(const fl_job *job)
{
    for (const fl_matrix *a = &job->operands[FL_X]; a <= &job->operands[FL_Y]; a++)
        if (a->row_stride != 0 && llabs(a->row_stride) < llabs(a->column_stride))
            return true;
    return false;
}

static ptrdiff_t chunk_of(const fl_job *job)
{
    const ptrdiff_t row_bytes = fl_max(1, fl_room_of(&job->metric) * job->kernels->size);
    /* Fortran order needs enough rows to use whole cache lines, even if they are long. */
    const bool by_columns = lies_by_columns(job);
    const ptrdiff_t least = row_bytes <= (by_columns ? 16 : 1) * CHUNK_BYTES ? 16 : 1;
    const ptrdiff_t fit = (by_columns ? 4 : 1) * CHUNK_BYTES / row_bytes;
    return fl_min(FL_STREAM_PAIRS, fl_max(least, fit / 16 * 16));
}

/* Whether no square of a difference between values of this operand's type can underflow. */
static bool is_coarse(const fl_job *job, fl_operand operand)
{
    const fl_matrix *a = &job->operands[operand];
    const fl_element element = fl_native(a->element);
    return a->data && element != FL_FLOAT64 && !(element == FL_FLOAT32 && job->metric.single);
}

fl_stream fl_plan_stream(const fl_job *job, bool ready, ptrdiff_t most_pairs, size_t *scratch_bytes)
{
    const fl_metric *metric = &job->metric;
    fl_stream stream = {.job = job, .chunk = fl_min(chunk_of(job), most_pairs), .ready = ready};
    const bool is_plain =
        metric->transform == FL_AS_IS && metric->term == FL_SQUARE && !metric->weights;
    stream.floor = is_plain && is_coarse(job, FL_X) && is_coarse(job, FL_Y) ? 0 : metric->floor;
    /* Rows that abut are converted as one line, but a transposition wants to store aligned. */
    const bool padded = lies_by_columns(job) && metric->columns > job->kernels->short_row;
    stream.stride = fl_round_up(fl_room_of(metric), padded ? job->kernels->lanes : 1);
    const ptrdiff_t row_bytes = stream.stride * job->kernels->size;
    stream.x_working = is_working(job, FL_X);
    const bool transformed = metric->transform != FL_AS_IS;
    stream.y_working = is_working(job, FL_Y);
    if (!ready && (transformed || !stream.x_working))
        stream.x_rows = fl_reserve(scratch_bytes, stream.chunk * row_bytes);
    if (!ready && job->operands[FL_Y].data && (transformed || !stream.y_working))
        stream.y_rows = fl_reserve(scratch_bytes, stream.chunk * row_bytes);
    stream.sums = fl_reserve(scratch_bytes, FL_MAX_SUMS * stream.chunk * job->kernels->size);
    stream.results = fl_reserve(scratch_bytes, stream.chunk * job->kernels->size);
    stream.recompute = fl_reserve(scratch_bytes, metric->form ? 2 * row_bytes : 0);
    return stream;
}

/* Returns the rows in the working type: in place if they are, and otherwise in `room`. */
static fl_matrix converted(const fl_job *job, fl_matrix rows, bool working, ptrdiff_t count,
                           fl_matrix room)
{
    if (working)
        return rows;
    job->kernels->convert(&rows, rows.row_stride ? count : 1, job->metric.columns, &room);
    return rows.row_stride ? room : fl_repeated_row(room, 0);
}

/* Whether these are packed bits that fill whole reals, and so are ready as they lie. */
static bool fill_reals(const fl_job *job, fl_matrix rows)
{
    const uintptr_t sizes =
        (uintptr_t)rows.data | (uintptr_t)(rows.row_stride | job->metric.columns);
    return job->metric.transform == FL_PACKED_BITS && rows.column_stride == 1 &&
           sizes % (uintptr_t)job->kernels->size == 0;
}

/* The rows in the working type, and transformed. */
static fl_matrix make_ready(const fl_job *job, fl_matrix rows, bool working, ptrdiff_t count,
                            fl_matrix room)
{
    if (fill_reals(job, rows))
        return (fl_matrix){rows.data, rows.row_stride, room.column_stride, room.element};
    rows = converted(job, rows, working, count, room);
    if (job->metric.transform == FL_AS_IS)
        return rows;
    job->kernels->transform(&job->metric, &rows, rows.row_stride ? count : 1, &room);
    return rows.row_stride ? room : fl_repeated_row(room, 0);
}

fl_matrix fl_ready_rows(const fl_stream *stream, fl_operand operand, fl_matrix rows,
                        ptrdiff_t count, void *room, fl_worker *worker)
{
    const fl_job *job = stream->job;
    const bool working = operand == FL_X ? stream->x_working : stream->y_working;
    const fl_matrix to = fl_working_matrix(job, room, fl_room_of(&job->metric));
    if (rows.row_stride == 0 || (working && job->metric.transform == FL_AS_IS) ||
        fill_reals(job, rows))
        return make_ready(job, rows, working, count, to);
    for (ptrdiff_t i = 0; i < count; i += stream->chunk) {
        if (stream->chunk == 1 && fl_cancelled(worker))
            break;
        make_ready(job, fl_submatrix(rows, i, 0), working, fl_min(stream->chunk, count - i),
                   fl_submatrix(to, i, 0));
    }
    return to;
}

void fl_convert_pairs(const fl_stream *stream, fl_matrix *x, fl_matrix *y, ptrdiff_t count,
                      fl_worker *worker)
{
    const fl_job *job = stream->job;
    *x = converted(job, *x, stream->x_working, count, fl_room_at(stream, worker, stream->x_rows));
    *y = converted(job, *y, stream->y_working, count, fl_room_at(stream, worker, stream->y_rows));
}

void fl_ready_pairs(const fl_stream *stream, fl_matrix *x, fl_matrix *y, ptrdiff_t count,
                    fl_worker *worker)
{
    const fl_job *job = stream->job;
    if (stream->ready)
        return;
    *x = make_ready(job, *x, stream->x_working, count, fl_room_at(stream, worker, stream->x_rows));
    *y = make_ready(job, *y, stream->y_working, count, fl_room_at(stream, worker, stream->y_rows));
}

void fl_recompute(const fl_stream *stream, const void *x, const void *y, void *out,
                  fl_worker *worker)
{
    const fl_job *job = stream->job;
    if ((job->metric.form || job->metric.width > FL_LONG_ROW) && fl_cancelled(worker))
        return;
    fl_write_real(
        job, out,
        job->kernels->recompute(&job->metric, x, y, fl_scratch(worker, stream->recompute)));
}

void fl_recompute_listed(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count,
                         const int *listed, int found, void *out, fl_worker *worker)
{
    const fl_job *job = stream->job;
    const fl_metric *metric = &job->metric;
    /* Most pairs of sparse rows are at a right angle, and their products come quicker together. */
    const bool together =
        metric->combine == FL_HALF &&
        found * (PAIR_TERMS + metric->width) > count * metric->width + count * PAIR_TERMS / 8;
    void *products = fl_scratch(worker, stream->sums);
    for (ptrdiff_t k = 0, first = 0, end = 0; k < found; k++) {
        const ptrdiff_t i = listed[k];
        if (!together) {
            fl_recompute(stream, fl_row(&x, i), fl_row(&y, i), fl_real_at(job, out, i), worker);
            continue;
        }
        if (i >= end) {
            const fl_matrix a = fl_submatrix(x, i, 0), b = fl_submatrix(y, i, 0);
            first = i, end = fl_min(i + stream->chunk, count);
            job->kernels->sum_pairs(metric, FL_PRODUCT, &a, &b, end - first, products, 0);
        }
        fl_write_real(job, fl_real_at(job, out, i),
                      1 - fl_read_real(job, fl_real_at(job, products, i - first)));
    }
}

void fl_stream_pairs(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count, void *out,
                     fl_worker *worker)
{
    const fl_job *job = stream->job;
    const fl_metric *metric = &job->metric;
    /* The kernel makes its own copy of short rows, so only a recomputation needs them ready. */
    const bool raw = metric->transform == FL_AS_IS && !metric->form &&
                     metric->columns <= job->kernels->short_row;
    if (!raw)
        fl_ready_pairs(stream, &x, &y, count, worker);
    if (metric->form) {
        for (ptrdiff_t i = 0; i < count; i++)
            fl_recompute(stream, fl_row(&x, i), fl_row(&y, i), fl_real_at(job, out, i), worker);
        return;
    }

    void *sums = fl_scratch(worker, stream->sums);
    int flagged[FL_STREAM_PAIRS];
    const fl_run run = {.sums = sums, .plane = count, .count = count, .floor = stream->floor};
    job->kernels->sum_pairs(metric, metric->term, &x, &y, count, sums, run.plane);
    int found = job->kernels->finish(metric, &run, out, flagged);

    /* Most flagged pairs are equal rows, whose sum of 0 could have been an underflow, or rows that
     * are not finite. Without weights, the largest difference is then the distance. */
    if (found > 1 + count / 16 && fl_is_power(metric->term) && metric->floor > 0) {
        job->kernels->sum_pairs(metric, FL_LARGEST, &x, &y, count, sums, run.plane);
        const int listed = found;
        const bool is_plain = metric->combine == FL_SUM && !metric->weights;
        found = 0;
        for (int k = 0; k < listed; k++) {
            const double largest = fl_read_real(job, fl_real_at(job, sums, flagged[k]));
            void *distance = fl_real_at(job, out, flagged[k]);
            if (is_plain && !isfinite(largest))
                fl_write_real(job, distance, largest);
            else if (largest != 0 || fl_read_real(job, distance) != 0)
                flagged[found++] = flagged[k];
        }
    }
    if (found && raw)
        fl_ready_pairs(stream, &x, &y, count, worker);
    fl_recompute_listed(stream, x, y, count, flagged, found, out, worker);
}

void fl_stream_into(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count,
                    fl_matrix out, fl_worker *worker)
{
    const fl_job *job = stream->job;
    const fl_matrix apart = fl_working_matrix(job, fl_scratch(worker, stream->results), 0);
    if (count == 1)
        out.column_stride = fl_element_size(out.element);
    const bool adjacent = fl_takes_reals(job, &out);
    for (ptrdiff_t i = 0; i < count; i += stream->chunk) {
        const ptrdiff_t pairs = fl_min(stream->chunk, count - i);
        const fl_matrix to = fl_submatrix(out, 0, i);
        fl_stream_pairs(stream, fl_submatrix(x, i, 0), fl_submatrix(y, i, 0), pairs,
                        adjacent ? to.data : apart.data, worker);
        if (!adjacent)
            fl_convert(job->isa, &apart, 1, pairs, &to);
    }
}

double fl_read_cycles(const fl_job *job)
{
    const double vectors = (double)fl_room_of(&job->metric) / job->kernels->lanes;
    const bool copied =
        job->metric.transform == FL_AS_IS || job->metric.transform == FL_PACKED_BITS;
    return copied ? 4 + 2 * vectors : 30 + 4 * vectors;
}
