/* Listing nonzeros: count each part, sum the counts, then let every part write its own range. */
#include "drivers/indexing/nonzero.h"

#include <math.h>

#include "drivers/indexing/tables.h"

enum { PARTS_PER_THREAD = 8, MIN_PART_LENGTH = 64, BLOCKS_PER_POLL = 64, MIN_SLAB = 16 };

typedef struct {
    fl_isa isa;
    const fl_view *array;
    fl_zero_test test;
    const fl_census *census;
    ptrdiff_t *counts; /* when counting; the rest is for listing */
    int ndim;
    const ptrdiff_t *shape;
    ptrdiff_t *const *columns;
    volatile bool *changed;
} scan_job;

/* Handles `count` contiguous items from flat position `begin`, after `found` nonzeros; returns the
 * new number. */
typedef ptrdiff_t block_visitor(const scan_job *job, ptrdiff_t part, const char *items,
                                ptrdiff_t begin, ptrdiff_t count, ptrdiff_t found);

static ptrdiff_t scan_part(const scan_job *job, ptrdiff_t part, ptrdiff_t found,
                           block_visitor *visit, fl_worker *worker)
{
    ptrdiff_t begin = part * job->census->part_length;
    const ptrdiff_t end = fl_min(begin + job->census->part_length, job->census->size);
    for (ptrdiff_t block = 1; begin < end; begin += FL_SCAN_ITEMS, block++) {
        if (block % BLOCKS_PER_POLL == 0 && fl_cancelled(worker))
            break;
        const ptrdiff_t count = fl_min(FL_SCAN_ITEMS, end - begin);
        const char *items =
            fl_view_read(job->isa, job->array, job->test.size, begin, count, worker->scratch);
        found = visit(job, part, items, begin, count, found);
    }
    return found;
}

static ptrdiff_t count_block(const scan_job *job, ptrdiff_t part, const char *items,
                             ptrdiff_t begin, ptrdiff_t count, ptrdiff_t found)
{
    (void)part, (void)begin;
    fl_nonzero_kernels_for(job->isa)->tally(job->test, items, (char *)&found, (fl_axis){1, 0, 0},
                                            (fl_axis){count, job->test.size, 0});
    return found;
}

static ptrdiff_t list_block(const scan_job *job, ptrdiff_t part, const char *items, ptrdiff_t begin,
                            ptrdiff_t count, ptrdiff_t found)
{
    const fl_nonzero_kernels *kernels = fl_nonzero_kernels_for(job->isa);
    uint16_t steps[FL_SCAN_ITEMS + FL_SCAN_SLACK];
    const ptrdiff_t more = kernels->find(job->test, items, count, steps);
    if (more > 0 && found + more <= job->census->before[part + 1])
        for (int axis = job->ndim - 1; axis >= 0; axis--) {
            const ptrdiff_t length = job->shape[axis];
            kernels->unravel(steps, more, begin % length, length, job->columns[axis] + found);
            begin /= length;
        }
    return found + more;
}

static void count_parts(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const scan_job *job = data;
    for (ptrdiff_t part = begin; part < end; part++)
        job->counts[part] = scan_part(job, part, 0, count_block, worker);
}

/* For parts that are ranges of the first axis, which is the contiguous one: counting can then go
 * in the order of memory. */
static void count_slabs(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const scan_job *job = data;
    const fl_view *array = job->array;
    const ptrdiff_t slab = job->census->part_length / (job->census->size / array->shape[0]);
    for (ptrdiff_t part = begin; part < end; part++) {
        fl_tiling tiling = {{fl_min(slab, array->shape[0] - part * slab), job->test.size, 0},
                            .run_tile = FL_SCAN_ITEMS};
        for (int axis = 1; axis < array->ndim; axis++)
            fl_nest_add(&tiling.outer, (fl_axis){array->shape[axis], array->strides[axis], 0});
        tiling.rows = fl_nest_remove(&tiling.outer, 0);
        tiling.rows_tile = fl_ceil_div(FL_SCAN_ITEMS, slab);

        const char *start = array->data + part * slab * job->test.size;
        ptrdiff_t found = 0;
        for (ptrdiff_t left = fl_tile_count(&tiling), number = 0; left > 0; left--) {
            if (left % BLOCKS_PER_POLL == 0 && fl_cancelled(worker))
                return;
            const fl_tile tile = fl_tile_at(&tiling, number++);
            fl_nonzero_kernels_for(job->isa)->tally(job->test, start + tile.array_offset,
                                                    (char *)&found, tile.rows, tile.run);
        }
        job->counts[part] = found;
    }
}

static void list_parts(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const scan_job *job = data;
    const ptrdiff_t *before = job->census->before;
    for (ptrdiff_t part = begin; part < end; part++)
        if (before[part] < before[part + 1] &&
            scan_part(job, part, before[part], list_block, worker) != before[part + 1])
            *job->changed = true;
}

static fl_status scan(fl_context *context, fl_task *task, const scan_job *job,
                      double writing_cycles)
{
    const fl_view *array = job->array;
    const fl_census *census = job->census;
    const int last = array->ndim - 1;
    const double copying =
        array->strides[last] == job->test.size ? fmin(8 / (double)array->shape[last], 3) : 3;
    const double cycles = (double)census->size * (job->test.size / 12.0 + copying);
    const size_t buffer = (size_t)(fl_min(FL_SCAN_ITEMS, census->size) * job->test.size);
    const fl_loop loop = {task, job, census->parts, (cycles + writing_cycles) / census->parts,
                          buffer};
    return fl_parallel_for(context, &loop);
}

fl_status fl_take_census(fl_context *context, const fl_view *array, fl_zero_test test,
                         fl_census *census)
{
    const ptrdiff_t parts = fl_min((ptrdiff_t)context->threads * PARTS_PER_THREAD, FL_MAX_PARTS);
    census->size = fl_view_size(array);
    const ptrdiff_t first = array->shape[0];
    const ptrdiff_t slab = fl_max(fl_ceil_div(first, parts),
                                  fl_min(MIN_PART_LENGTH, fl_ceil_div(first, context->threads)));
    const bool by_slabs =
        census->size && array->ndim > 1 && array->strides[0] == test.size && slab >= MIN_SLAB;
    census->part_length = by_slabs ? slab * (census->size / first)
                                   : fl_round_up(1 + census->size / parts, MIN_PART_LENGTH);
    census->parts = (int)fl_max(1, fl_ceil_div(census->size, census->part_length));
    census->before[0] = 0;

    const scan_job job = {context->isa, array, test, census, .counts = census->before + 1};
    const fl_status status = scan(context, by_slabs ? count_slabs : count_parts, &job, 0);
    for (int part = 0; status == FL_OK && part < census->parts; part++)
        census->before[part + 1] += census->before[part];
    return status;
}

fl_status fl_nonzero(fl_context *context, const fl_view *array, fl_zero_test test,
                     const fl_census *census, int ndim, const ptrdiff_t *shape,
                     ptrdiff_t *const *columns, bool *changed)
{
    const scan_job job = {context->isa, array, test, census, NULL, ndim, shape, columns, changed};
    const double coordinates = (double)census->before[census->parts] * ndim;
    return scan(context, list_parts, &job, 0.2 * (double)census->size + 1.5 * coordinates);
}
