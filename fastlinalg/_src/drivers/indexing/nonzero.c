/* Listing nonzeros by stream compaction: count each part, take the prefix sums of the counts, then
 * let every part write its own range. */
#include "drivers/indexing/nonzero.h"

#include <math.h>

enum { PARTS_PER_THREAD = 8, MIN_PART_LENGTH = 64, BLOCKS_PER_POLL = 64, MIN_SLAB = 16 };

typedef struct {
    fl_isa isa;
    const fl_view *array;
    fl_element element;
    const fl_part_counts *counts;
    ptrdiff_t *found; /* in each part, when counting; the rest is for listing */
    int ndim;
    const ptrdiff_t *shape;
    ptrdiff_t *const *columns;
    volatile bool *changed;
} scan_job;

/* Lists contiguous items from position `begin`, after `found` nonzeros, unless that would make more
 * than `limit`. Returns the new number. */
static ptrdiff_t list_block(const scan_job *job, const char *items, ptrdiff_t begin,
                            ptrdiff_t count, ptrdiff_t found, ptrdiff_t limit)
{
    const fl_nonzero_kernels *kernels = FL_NONZEROS[job->isa];
    uint16_t steps[FL_SCAN_ITEMS + FL_SCAN_SLACK];
    const ptrdiff_t more = kernels->find(job->element, items, count, steps);
    if (more > 0 && found + more <= limit)
        for (int axis = job->ndim - 1; axis >= 0; axis--) {
            const ptrdiff_t length = job->shape[axis];
            kernels->unravel(steps, more, begin % length, length, job->columns[axis] + found);
            begin /= length;
        }
    return found + more;
}

/* Counts or lists a part's nonzeros, after `found` others. Returns the new number. */
static ptrdiff_t scan_part(const scan_job *job, ptrdiff_t part, ptrdiff_t found, fl_worker *worker)
{
    const ptrdiff_t size = fl_element_size(job->element);
    ptrdiff_t begin = part * job->counts->part_length;
    const ptrdiff_t end = fl_min(begin + job->counts->part_length, job->counts->size);
    for (ptrdiff_t block = 1; begin < end; begin += FL_SCAN_ITEMS, block++) {
        if (block % BLOCKS_PER_POLL == 0 && fl_cancelled(worker))
            break;
        const ptrdiff_t count = fl_min(FL_SCAN_ITEMS, end - begin);
        const char *items =
            fl_read_range(job->isa, job->array, size, begin, count, worker->scratch);
        if (job->found)
            FL_NONZEROS[job->isa]->count(job->element, items, (char *)&found, (fl_axis){1, 0, 0},
                                         (fl_axis){count, size, 0});
        else
            found = list_block(job, items, begin, count, found, job->counts->before[part + 1]);
    }
    return found;
}

static void scan_parts(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const scan_job *job = data;
    const ptrdiff_t *before = job->counts->before;
    for (ptrdiff_t part = begin; part < end; part++)
        if (job->found)
            job->found[part] = scan_part(job, part, 0, worker);
        else if (before[part] < before[part + 1] &&
                 scan_part(job, part, before[part], worker) != before[part + 1])
            *job->changed = true;
}

/* For parts that are ranges of the first axis, which is the contiguous one: counting can then go
 * in the order of memory. */
static void count_slabs(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const scan_job *job = data;
    const fl_view *array = job->array;
    const ptrdiff_t size = array->strides[0];
    const ptrdiff_t slab = job->counts->part_length / (job->counts->size / array->shape[0]);
    for (ptrdiff_t part = begin; part < end; part++) {
        fl_nest_tiling tiling = {{fl_min(slab, array->shape[0] - part * slab), size, 0},
                                 .run_tile = FL_SCAN_ITEMS};
        for (int axis = 1; axis < array->ndim; axis++)
            fl_nest_add(&tiling.outer, (fl_axis){array->shape[axis], array->strides[axis], 0});
        tiling.rows = fl_nest_remove(&tiling.outer, 0);
        tiling.rows_tile = fl_ceil_div(FL_SCAN_ITEMS, slab);

        const char *start = array->data + part * slab * size;
        ptrdiff_t found = 0;
        for (ptrdiff_t left = fl_nest_tile_count(&tiling), number = 0; left > 0; left--) {
            if (left % BLOCKS_PER_POLL == 0 && fl_cancelled(worker))
                return;
            const fl_nest_tile tile = fl_nest_tile_at(&tiling, number++);
            FL_NONZEROS[job->isa]->count(job->element, start + tile.array_offset, (char *)&found,
                                         tile.rows, tile.run);
        }
        job->found[part] = found;
    }
}

static fl_status scan(fl_context *context, fl_task *task, const scan_job *job,
                      double writing_cycles)
{
    const fl_view *array = job->array;
    const fl_part_counts *counts = job->counts;
    const ptrdiff_t size = fl_element_size(job->element);
    const int last = array->ndim - 1;
    const double copying =
        array->strides[last] == size ? fmin(8 / (double)array->shape[last], 3) : 3;
    const double cycles = (double)counts->size * ((double)size / 12 + copying);
    const bool is_read_in_place = last == 0 && array->strides[0] == size;
    const size_t buffer =
        is_read_in_place ? 0 : (size_t)(fl_min(FL_SCAN_ITEMS, counts->size) * size);
    const fl_loop loop = {task, job, counts->parts, (cycles + writing_cycles) / counts->parts,
                          buffer};
    return fl_parallel_for(context, &loop);
}

fl_status fl_count_parts(fl_context *context, const fl_view *array, fl_element element,
                         bool is_mask, fl_part_counts *counts)
{
    counts->size = fl_view_size(array);
    const ptrdiff_t parts =
        !is_mask && counts->size <= FL_SCAN_ITEMS
            ? 1
            : fl_min((ptrdiff_t)context->threads * PARTS_PER_THREAD, FL_MAX_PARTS);
    const ptrdiff_t first = array->shape[0];
    const ptrdiff_t slab = fl_max(fl_ceil_div(first, parts),
                                  fl_min(MIN_PART_LENGTH, fl_ceil_div(first, context->threads)));
    const bool by_slabs = counts->size && array->ndim > 1 &&
                          array->strides[0] == fl_element_size(element) && slab >= MIN_SLAB;
    counts->part_length = by_slabs ? slab * (counts->size / first)
                                   : fl_round_up(1 + counts->size / parts, MIN_PART_LENGTH);
    counts->parts = (int)fl_max(1, fl_ceil_div(counts->size, counts->part_length));
    counts->before[0] = 0;

    const scan_job job = {context->isa, array, element, counts, .found = counts->before + 1};
    const fl_status status = scan(context, by_slabs ? count_slabs : scan_parts, &job, 0);
    for (int part = 0; status == FL_OK && part < counts->parts; part++)
        counts->before[part + 1] += counts->before[part];
    return status;
}

fl_status fl_nonzero(fl_context *context, const fl_view *array, fl_element element,
                     const fl_part_counts *counts, int ndim, const ptrdiff_t *shape,
                     ptrdiff_t *const *columns, bool *changed)
{
    const scan_job job = {context->isa, array, element, counts, NULL,
                          ndim,         shape, columns, changed};
    const double coordinates = (double)counts->before[counts->parts] * ndim;
    return scan(context, scan_parts, &job, 0.2 * (double)counts->size + 1.5 * coordinates);
}
