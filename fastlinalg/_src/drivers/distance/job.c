#include "drivers/distance/job.h"

#include <string.h>

#define NAME(name) &#name[3],
#define TERM_NAME(name, sums, cycles) NAME(name)
const char *const fl_transform_names[] = {FL_TRANSFORMS(NAME) NULL};
const char *const fl_term_names[] = {FL_TERMS(TERM_NAME) NULL};
const char *const fl_combine_names[] = {FL_COMBINATIONS(NAME) NULL};

FL_DECLARE_VARIANTS(fl_distance_kernels, fl_distance_kernels_f32);
FL_DECLARE_VARIANTS(fl_distance_kernels, fl_distance_kernels_f64);

const fl_distance_kernels *fl_distance_kernels_for(fl_isa isa, bool single)
{
    static const fl_distance_kernels *const tables[2][FL_ISA_COUNT] = {
        FL_VARIANTS(fl_distance_kernels_f64), FL_VARIANTS(fl_distance_kernels_f32)};
    return tables[single][isa];
}

static void append_axis(fl_batch *to, const fl_batch *from, int axis)
{
    to->size *= from->shape[axis];
    to->shape[to->axes] = from->shape[axis];
    memmove(to->strides[to->axes++], from->strides[axis], sizeof from->strides[axis]);
}

/* Empties the batch, leaving its axes in place to be appended again; returns their number. */
static int restart(fl_batch *batch)
{
    const int axes = batch->axes;
    batch->axes = 0;
    batch->size = 1;
    return axes;
}

static bool continues(const fl_batch *batch, int outer, int inner)
{
    for (int op = 0; op < FL_OPERANDS; op++)
        if (batch->strides[outer][op] != batch->strides[inner][op] * batch->shape[inner])
            return false;
    return true;
}

void fl_simplify_batch(fl_batch *batch)
{
    for (int axis = 0, axes = restart(batch); axis < axes; axis++) {
        if (batch->shape[axis] == 1)
            continue;
        if (batch->axes > 0 && continues(batch, batch->axes - 1, axis)) {
            const int outer = --batch->axes;
            const ptrdiff_t length = batch->shape[outer];
            append_axis(batch, batch, axis);
            batch->shape[outer] *= length;
        } else {
            append_axis(batch, batch, axis);
        }
    }
}

void fl_split_batch(fl_batch *batch, fl_operand operand, fl_batch *broadcast)
{
    broadcast->axes = 0;
    broadcast->size = 1;
    for (int axis = 0, axes = restart(batch); axis < axes; axis++)
        append_axis(batch->strides[axis][operand] == 0 ? broadcast : batch, batch, axis);
}

ptrdiff_t fl_take_rows(fl_batch *batch, fl_matrix operands[FL_OPERANDS])
{
    if (batch->axes == 0)
        return 1;
    /* The innermost axis is best for the cache, unless it is too short to fill vectors. */
    int chosen = batch->axes - 1;
    for (int axis = chosen; axis >= 0 && batch->shape[chosen] < 16; axis--)
        if (batch->shape[axis] > batch->shape[chosen])
            chosen = axis;

    const ptrdiff_t rows = batch->shape[chosen];
    for (int op = 0; op < FL_OPERANDS; op++)
        operands[op].row_stride = batch->strides[chosen][op];
    for (int axis = 0, axes = restart(batch); axis < axes; axis++)
        if (axis != chosen)
            append_axis(batch, batch, axis);
    return rows;
}

void fl_locate(const fl_batch *batch, ptrdiff_t entry, const fl_matrix from[FL_OPERANDS],
               fl_matrix to[FL_OPERANDS])
{
    memcpy(to, from, FL_OPERANDS * sizeof *to);
    for (int axis = batch->axes - 1; axis >= 0; axis--) {
        const ptrdiff_t index = axis ? entry % batch->shape[axis] : entry;
        entry = axis ? entry / batch->shape[axis] : 0;
        for (int op = 0; op < FL_OPERANDS; op++)
            if (to[op].data)
                to[op].data += index * batch->strides[axis][op];
    }
}

void fl_fold_rows(const fl_distance_kernels *kernels, void *rows, ptrdiff_t count, ptrdiff_t width)
{
    ptrdiff_t half = 1;
    while (2 * half < count)
        half *= 2;
    for (; count > 1; count = half, half /= 2)
        kernels->add_reals((char *)rows + half * width * kernels->size, (count - half) * width,
                           rows);
}

double fl_pair_cycles(const fl_job *job)
{
    const fl_metric *metric = job->shortcut ? &job->shortcut->metric : &job->metric;
    const double terms = (double)metric->width * (metric->form ? (double)metric->width : 1);
    const double finish = metric->root == 1 ? 4 : metric->root == 2 ? 10 : 30;
    return (terms * fl_term_cycles(metric->term) + finish) / job->kernels->lanes;
}
