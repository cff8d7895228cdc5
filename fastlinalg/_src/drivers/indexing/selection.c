/* The offsets of a block of positions, and the check of all the indices before an update. */
#include "drivers/indexing/selection.h"

/* Few enough for the offsets to stay in the first cache beside the data. */
enum { BLOCK_OFFSETS = 1024 };

ptrdiff_t fl_block_length(const fl_selection *selection)
{
    const ptrdiff_t positions = fl_positions(selection);
    const ptrdiff_t sparsity = fl_min(positions / selection->count, FL_SCAN_ITEMS / BLOCK_OFFSETS);
    return fl_min(BLOCK_OFFSETS * sparsity, positions);
}

const char *fl_read_indices(fl_isa isa, const fl_view *values, const fl_indexed_axis *axis,
                            ptrdiff_t begin, ptrdiff_t length, ptrdiff_t *work)
{
    const char *indices = fl_read_range(isa, values, fl_element_size(axis->element), begin, length,
                                        (char *)(work + length));
    if (axis->element == FL_INT64 || axis->element == FL_UINT64)
        return indices;
    FL_OFFSETS[isa]->widen(axis->element, indices, length, (uint64_t *)work);
    return (const char *)work;
}

static ptrdiff_t select_by_indices(fl_isa isa, const fl_selection *selection, ptrdiff_t begin,
                                   ptrdiff_t length, ptrdiff_t *offsets, ptrdiff_t *work)
{
    const fl_offset_kernels *kernels = FL_OFFSETS[isa];
    offsets[0] = 0;
    for (int i = 0; i < selection->index_count; i++) {
        const fl_index *index = &selection->indices[i];
        const char *indices =
            fl_read_indices(isa, &index->values, &index->axis, begin, length, work);
        if (selection->mode != FL_RAISE) {
            kernels->wrap_or_clip(&index->axis, selection->mode, indices, length, work);
            indices = (const char *)work;
        }
        if (!kernels->offsets(&index->axis, indices, length, i == 0, offsets))
            return -1;
    }
    for (ptrdiff_t i = 0; selection->flat.ndim && i < length; i++)
        offsets[i] = fl_view_at(&selection->flat, offsets[i]) - selection->flat.data;
    return length;
}

/* The offset of a position is that along the last axis, as if it had no end, plus a correction
 * each time that an axis is used up. */
static ptrdiff_t select_by_mask(fl_isa isa, const fl_selection *selection, ptrdiff_t begin,
                                ptrdiff_t length, ptrdiff_t *offsets, ptrdiff_t *work)
{
    const fl_nonzero_kernels *kernels = FL_NONZEROS[isa];
    const fl_view *masked = &selection->flat;
    uint16_t *steps = (uint16_t *)(work + length);
    const char *flags = fl_read_range(isa, &selection->mask, 1, begin, length, (char *)work);
    const ptrdiff_t found = kernels->find(FL_BOOL, flags, length, steps);
    for (int i = masked->ndim - 1; found && i >= 0; i--) {
        const bool is_last = i == masked->ndim - 1;
        const ptrdiff_t overrun = is_last ? 0 : masked->shape[i + 1] * masked->strides[i + 1];
        FL_OFFSETS[isa]->scale_steps(steps, found, begin, masked->strides[i] - overrun, is_last,
                                     offsets);
        if (i > 0) {
            kernels->unravel(steps, found, begin % masked->shape[i], masked->shape[i], NULL);
            begin /= masked->shape[i];
        }
    }
    return found;
}

ptrdiff_t fl_select(fl_isa isa, const fl_selection *selection, ptrdiff_t begin, ptrdiff_t length,
                    ptrdiff_t *offsets, void *work)
{
    return (selection->counts ? select_by_mask : select_by_indices)(isa, selection, begin, length,
                                                                    offsets, work);
}

typedef struct {
    fl_isa isa;
    fl_view values;
    const fl_indexed_axis *axis;
    volatile bool *invalid;
} check_job;

static void check_range(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const check_job *job = data;
    for (; begin < end; begin += BLOCK_OFFSETS) {
        const ptrdiff_t length = fl_min(BLOCK_OFFSETS, end - begin);
        const char *indices =
            fl_read_indices(job->isa, &job->values, job->axis, begin, length, worker->scratch);
        if (!FL_OFFSETS[job->isa]->in_range(job->axis, indices, length))
            *job->invalid = true;
    }
}

/* The same values without their repetitions by broadcasting, in the order of memory. */
static void distinct_values(const fl_view *values, fl_view *distinct)
{
    fl_nest nest;
    nest.ndim = 0;
    for (int i = 0; i < values->ndim; i++)
        if (values->strides[i])
            fl_nest_add(&nest, (fl_axis){values->shape[i], values->strides[i], 0});
    fl_view_start(distinct, values->data);
    for (int i = nest.ndim - 1; i >= 0; i--)
        fl_view_append(distinct, nest.axes[i].length, nest.axes[i].array_stride);
}

fl_status fl_check_indices(fl_context *context, const fl_selection *selection, bool *invalid)
{
    if (selection->count == 0 || selection->mode != FL_RAISE)
        return FL_OK;
    fl_status status = FL_OK;
    for (int i = 0; i < selection->index_count && status == FL_OK; i++) {
        check_job job = {
            .isa = context->isa, .axis = &selection->indices[i].axis, .invalid = invalid};
        distinct_values(&selection->indices[i].values, &job.values);
        const ptrdiff_t size = fl_view_size(&job.values);
        const size_t work = (size_t)FL_WORK_BYTES(fl_min(size, BLOCK_OFFSETS));
        status = fl_parallel_for(context, &(fl_loop){check_range, &job, size, 1, work});
    }
    return status;
}
