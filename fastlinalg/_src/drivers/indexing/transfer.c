/* Runs a schedule: turns positions into blocks of offsets, and hands those to the kernels. */
#include "drivers/indexing/transfer.h"

#include <fenv.h>

#include "drivers/indexing/addends.h"
#include "drivers/indexing/copies.h"
#include "drivers/indexing/partition.h"
#include "drivers/indexing/schedule.h"
#include "runtime/scratch.h"

enum { BLOCKS_PER_POLL = 4, PARTITIONS_PER_THREAD = 2, SORTING_CYCLES = 8 };
enum { BRIEF_POSITIONS = 256, BRIEF_BYTES = 8192 };

static const double SHORT_SHARE_CYCLES = 2e6;

typedef struct {
    fl_isa isa;
    const fl_transfer *transfer;
    fl_schedule schedule;
    fl_copies copies;
    ptrdiff_t block_length, items, shares;
    int threads;
    /* Every loop has the same scratch, so that none can fail after another has written. */
    char *scratch;
    size_t thread_bytes;
    /* If the offsets are partitioned: those of the present round. */
    fl_partition *partitions;
    ptrdiff_t first_position, partition_count;
    volatile fl_outcome *outcome;
} transfer_job;

/* The offsets of some consecutive positions. */
typedef struct {
    ptrdiff_t begin;    /* the first position */
    ptrdiff_t first;    /* how many slices are selected before it */
    ptrdiff_t selected; /* how many these positions select */
    ptrdiff_t count;    /* how many of those are the owner's */
    ptrdiff_t *offsets, *dense_offsets;
    const char *upcoming; /* as in fl_slices */
    void *work;           /* for fl_select, and then for a conversion */
} offset_block;

static offset_block empty_block(const transfer_job *job, const fl_worker *worker)
{
    ptrdiff_t *scratch = (ptrdiff_t *)(job->scratch + (size_t)worker->index * job->thread_bytes);
    const ptrdiff_t room = fl_round_up(job->block_length + FL_SCAN_SLACK, 8);
    return (offset_block){-1, .offsets = scratch, scratch + room, .work = scratch + 2 * room};
}

/* Each thread has flags of its own. Clearing them is much slower than testing. */
static void clear_exceptions(void)
{
    if (fetestexcept(FE_OVERFLOW | FE_INVALID))
        feclearexcept(FE_OVERFLOW | FE_INVALID);
}

/* To compare a NaN is invalid too, but makes none. */
static void record_exceptions(fl_action action, volatile fl_outcome *outcome)
{
    if (fetestexcept(FE_OVERFLOW))
        outcome->overflowed = true;
    if (fetestexcept(FE_INVALID) && action < FL_MIN)
        outcome->made_nan = true;
}

/* The next block's indices, if they are one plain vector. Fetching them overlaps with this one. */
static const char *upcoming_indices(const fl_selection *selection, ptrdiff_t begin,
                                    ptrdiff_t length)
{
    const fl_view *values = selection->index_count == 1 ? &selection->indices->values : NULL;
    if (!values || values->ndim != 1 || values->strides[0] != 8 ||
        begin + 2 * length > selection->count)
        return NULL;
    return values->data + 8 * (begin + length);
}

static bool fill_block(const transfer_job *job, offset_block *block, ptrdiff_t length,
                       ptrdiff_t limit, int owner)
{
    const fl_view *dense = &job->transfer->dense_slices;
    block->count = block->selected = fl_select(job->isa, &job->transfer->selection, block->begin,
                                               length, block->offsets, block->work);
    if (block->selected < 0 || block->first + block->selected > limit)
        return false;
    block->upcoming = upcoming_indices(&job->transfer->selection, block->begin, length);
    const ptrdiff_t first_and_step[2] = {block->first * dense->strides[0], dense->strides[0]};
    if (dense->ndim > 1)
        fl_list_range(dense, block->first, block->count, block->dense_offsets);
    if (job->schedule.striping.owners > 1)
        block->count = FL_OFFSETS[job->isa]->filter(job->schedule.striping, owner, block->selected,
                                                    block->offsets, block->dense_offsets,
                                                    dense->ndim > 1 ? NULL : first_and_step);
    return true;
}

static fl_slices slices_of(const transfer_job *job, const fl_nest_tile *tile)
{
    const fl_transfer *transfer = job->transfer;
    char *array = job->copies.count ? job->copies.memory : transfer->array;
    return (fl_slices){.op = job->schedule.op,
                       .array = array + tile->array_offset,
                       .rows = tile->rows,
                       .run = tile->run,
                       .dense_step = transfer->dense_slices.strides[0],
                       .scale = transfer->scale,
                       .prefetch = job->schedule.span > FL_CACHE_BYTES};
}

/* Does as many of these positions as need no offsets, and returns their number. */
static ptrdiff_t apply_at_indices(const transfer_job *job, const fl_nest_tile *tile,
                                  ptrdiff_t begin, ptrdiff_t length, void *work)
{
    const fl_index *index = job->transfer->selection.indices;
    const char *indices =
        fl_read_indices(job->isa, &index->values, &index->axis, begin, length, work);
    fl_slices slices = slices_of(job, tile);
    slices.count = length;
    slices.dense = job->transfer->dense + tile->dense_offset + begin * slices.dense_step;
    return FL_TRANSFER[job->isa]->apply_at(&slices, indices, index->axis.extent,
                                           index->axis.stride);
}

/* Applies entries [begin, end) of a block to a tile. */
static void apply_to_tile(const transfer_job *job, const fl_nest_tile *tile,
                          const offset_block *block, ptrdiff_t begin, ptrdiff_t end)
{
    const fl_transfer *transfer = job->transfer;
    fl_slices slices = slices_of(job, tile);
    const bool has_gaps = job->partitions || block->count < block->selected;
    for (; begin < end; begin += slices.count) {
        slices.count = fl_min(end - begin, job->schedule.offsets_tile);
        slices.offsets = block->offsets + begin;
        slices.upcoming = block->upcoming ? block->upcoming + 8 * begin : NULL;
        slices.dense = transfer->dense + tile->dense_offset;
        if (transfer->dense_slices.ndim > 1 || (has_gaps && slices.dense_step))
            slices.dense_offsets = block->dense_offsets + begin;
        else
            slices.dense += (block->first + begin) * slices.dense_step;
        if (!transfer->converts)
            FL_TRANSFER[job->isa]->apply(&slices);
        else if (!fl_apply_converted(job->isa, &transfer->conversion, &slices, block->work))
            job->outcome->invalid = true;
    }
}

static void apply_slice_by_slice(const transfer_job *job, const offset_block *block)
{
    for (ptrdiff_t i = 0; i < block->count; i++)
        for (ptrdiff_t number = 0; number < job->schedule.tiles; number++) {
            const fl_nest_tile tile = fl_nest_tile_at(&job->schedule.tiling, number);
            apply_to_tile(job, &tile, block, i, i + 1);
        }
}

/* How many slices are selected before a position at which a part starts or ends. */
static ptrdiff_t selected_before(const fl_selection *selection, ptrdiff_t position)
{
    const fl_part_counts *counts = selection->counts;
    return counts ? counts->before[fl_ceil_div(position, counts->part_length)] : position;
}

/* Returns false for an invalid selection, or an interruption. */
static bool run_item(const transfer_job *job, ptrdiff_t item, offset_block *block,
                     fl_worker *worker)
{
    const fl_schedule *schedule = &job->schedule;
    const fl_selection *selection = &job->transfer->selection;
    const int owner = (int)(item / (schedule->tiles * schedule->parts));
    item -= owner * schedule->tiles * schedule->parts;
    fl_nest_tile tile = fl_nest_tile_at(&schedule->tiling, item / schedule->parts);
    if (job->copies.count > 1)
        tile.array_offset += fl_copy_at(&job->copies, item % schedule->parts) - job->copies.memory;
    ptrdiff_t begin = item % schedule->parts * schedule->part_length;
    const ptrdiff_t end = fl_min(begin + schedule->part_length, fl_positions(selection));
    const ptrdiff_t limit = selected_before(selection, end);
    ptrdiff_t done = selected_before(selection, begin);

    for (ptrdiff_t blocks = 1; begin < end; begin += job->block_length, blocks++) {
        if (blocks % BLOCKS_PER_POLL == 0 && fl_cancelled(worker))
            return false;
        const ptrdiff_t length = fl_min(job->block_length, end - begin);
        const ptrdiff_t applied =
            schedule->at_indices ? apply_at_indices(job, &tile, begin, length, block->work) : 0;
        done += applied;
        if (applied == length)
            continue;
        /* With few indices, one block serves tile after tile. */
        if (block->begin != begin + applied || schedule->striping.owners > 1) {
            block->begin = begin + applied;
            block->first = done;
            if (!fill_block(job, block, length - applied, limit, owner))
                return false;
        }
        if (schedule->slice_by_slice)
            apply_slice_by_slice(job, block);
        else
            apply_to_tile(job, &tile, block, 0, block->count);
        done += block->selected;
    }
    return done == limit;
}

static void run_shares(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const transfer_job *job = data;
    offset_block block = empty_block(job, worker);
    if (job->shares < job->items) {
        begin = begin * job->items / job->shares;
        end = end * job->items / job->shares;
    }
    clear_exceptions();
    for (ptrdiff_t item = begin; item < end && !job->outcome->invalid; item++)
        if (!run_item(job, item, &block, worker))
            job->outcome->invalid = true;
    record_exceptions(job->schedule.op.action, job->outcome);
}

static fl_status run_items(fl_context *context, transfer_job *job)
{
    const fl_schedule *schedule = &job->schedule;
    const int owners = schedule->striping.owners;
    job->items = schedule->slice_by_slice ? 1 : schedule->tiles * schedule->parts * owners;
    /* In a short job each thread gets one share, so a repeated call finds its lines where they
     * were. So it does with owners, and with tiles that share lines: those should stay together. */
    const int threads = fl_threads_for(context, schedule->cycles);
    const bool is_static = schedule->cycles < threads * SHORT_SHARE_CYCLES || owners > 1 ||
                           schedule->tiling.by_address;
    job->shares = is_static ? fl_min(threads, job->items) : job->items;
    const fl_loop loop = {run_shares, job, job->shares, schedule->cycles / (double)job->shares, 0};
    return fl_parallel_for(context, &loop);
}

static void fill_partitions(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const transfer_job *job = data;
    for (ptrdiff_t i = begin; i < end; i++)
        if (!fl_fill_partition(job->isa, job->transfer, job->schedule.striping,
                               job->first_position + i * FL_PARTITION_LENGTH, &job->partitions[i]))
            job->outcome->invalid = true;
}

static void apply_partitions(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const transfer_job *job = data;
    const int owners = job->schedule.striping.owners;
    offset_block block = empty_block(job, worker);
    clear_exceptions();
    for (ptrdiff_t item = begin; item < end && !job->outcome->invalid; item++) {
        const fl_nest_tile tile = fl_nest_tile_at(&job->schedule.tiling, item / owners);
        for (fl_partition *p = job->partitions; p < job->partitions + job->partition_count; p++) {
            block.offsets = p->offsets;
            block.dense_offsets = p->dense_offsets;
            apply_to_tile(job, &tile, &block, p->starts[item % owners],
                          p->starts[item % owners + 1]);
        }
    }
    record_exceptions(job->schedule.op.action, job->outcome);
}

/* They go in rounds, which keep them in the caches and their memory small. */
static ptrdiff_t partitions_per_round(const transfer_job *job)
{
    return fl_min(fl_ceil_div(job->transfer->selection.count, FL_PARTITION_LENGTH),
                  PARTITIONS_PER_THREAD * job->schedule.tiles * job->schedule.striping.owners);
}

static fl_status run_partitioned(fl_context *context, transfer_job *job)
{
    const ptrdiff_t total = fl_ceil_div(job->transfer->selection.count, FL_PARTITION_LENGTH);
    const ptrdiff_t items = job->schedule.tiles * job->schedule.striping.owners;
    const ptrdiff_t most = partitions_per_round(job);
    const double cycles = job->schedule.cycles / (double)total / (double)items;
    fl_status status = FL_OK;
    for (ptrdiff_t done = 0; done < total && status == FL_OK; done += most) {
        const ptrdiff_t count = job->partition_count = fl_min(most, total - done);
        const fl_loop sort = {fill_partitions, job, count, FL_PARTITION_LENGTH * SORTING_CYCLES, 0};
        const fl_loop apply = {apply_partitions, job, items, cycles * (double)count, 0};
        job->first_position = done * FL_PARTITION_LENGTH;
        status = fl_parallel_for(context, &sort);
        status = status == FL_OK ? fl_parallel_for(context, &apply) : status;
    }
    return status;
}

static fl_status run_fields(fl_context *context, transfer_job *job, fl_transfer *transfer)
{
    char *array = transfer->array, *dense = transfer->dense;
    fl_status status = FL_OK;
    for (ptrdiff_t i = 0; i < transfer->field_count && status == FL_OK; i++) {
        const ptrdiff_t start = transfer->fields[2 * i];
        transfer->array = array + start;
        transfer->dense = dense + start;
        transfer->item_size = transfer->fields[2 * i + 1] - start;
        fl_make_schedule(context, transfer, 0, &job->schedule);
        status = run_items(context, job);
    }
    return status;
}

static bool moves_nothing(const fl_transfer *transfer)
{
    const fl_selection *selection = &transfer->selection;
    for (int i = 0; i < selection->index_count; i++)
        if (selection->indices[i].axis.extent == 0)
            return true;
    return !selection->count || !transfer->item_size || !fl_nest_size(&transfer->slice);
}

/* Whether it is a few short runs, which take less time than a schedule, scratch and a loop. */
static bool is_brief(const fl_transfer *transfer)
{
    const fl_nest *slice = &transfer->slice;
    if (transfer->converts || transfer->fields || slice->ndim > 1 ||
        transfer->dense_slices.ndim > 1 || fl_positions(&transfer->selection) > BRIEF_POSITIONS ||
        !fl_has_copy_op(transfer->item_size) || moves_nothing(transfer))
        return false;
    const ptrdiff_t length = slice->ndim ? slice->axes[0].length : 1;
    return length <= BRIEF_BYTES &&
           transfer->selection.count * length * transfer->item_size <= BRIEF_BYTES;
}

/* All the offsets are one block, so they are checked before the first write. */
static void run_briefly(fl_isa isa, const fl_transfer *transfer, fl_outcome *outcome)
{
    const fl_selection *selection = &transfer->selection;
    const fl_action action = transfer->op.action;
    const bool computes = action >= FL_ADD;
    ptrdiff_t offsets[BRIEF_POSITIONS + FL_SCAN_SLACK];
    ptrdiff_t work[FL_WORK_BYTES(BRIEF_POSITIONS) / sizeof(ptrdiff_t)];
    if (fl_select(isa, selection, 0, fl_positions(selection), offsets, work) != selection->count) {
        outcome->invalid = true;
        return;
    }
    const fl_axis one = {1, 0, 0};
    const fl_slices slices = {.op =
                                  computes ? transfer->op : fl_copy_op(action, transfer->item_size),
                              .array = transfer->array,
                              .dense = transfer->dense,
                              .rows = one,
                              .run = transfer->slice.ndim ? transfer->slice.axes[0] : one,
                              .count = selection->count,
                              .offsets = offsets,
                              .dense_step = transfer->dense_slices.strides[0],
                              .scale = transfer->scale};
    if (computes)
        clear_exceptions();
    FL_TRANSFER[isa]->apply(&slices);
    if (computes)
        record_exceptions(action, outcome);
}

/* Checks, schedules and allocates. A job with nothing to do is left without scratch. */
static fl_status start_job(fl_context *context, const fl_transfer *transfer, fl_outcome *outcome,
                           transfer_job *job)
{
    const fl_selection *selection = &transfer->selection;
    *job = (transfer_job){context->isa, transfer, .outcome = outcome};
    const bool is_empty = moves_nothing(transfer);
    fl_status status = FL_OK;
    if (!is_empty && !fl_plan_copies(context, transfer, &job->copies))
        return FL_NO_MEMORY;
    if (is_empty || (transfer->check_first && !job->copies.count))
        status = fl_check_indices(context, selection, &outcome->invalid);
    if (is_empty || status != FL_OK || outcome->invalid)
        return status;

    job->block_length = fl_block_length(selection);
    fl_make_schedule(context, transfer, job->copies.count, &job->schedule);
    job->threads = fl_threads_for(context, job->schedule.cycles);
    const ptrdiff_t list_bytes = FL_WORK_BYTES(fl_round_up(job->block_length, 8));
    const ptrdiff_t buffer_bytes = transfer->converts ? sizeof(fl_addend_buffers) : 0;
    job->thread_bytes = (size_t)(list_bytes + fl_max(list_bytes, buffer_bytes));
    job->scratch = fl_allocate((size_t)job->threads * job->thread_bytes);
    if (job->schedule.partitions)
        job->partitions = fl_allocate((size_t)partitions_per_round(job) * sizeof *job->partitions);
    return job->scratch && (job->partitions || !job->schedule.partitions) ? FL_OK : FL_NO_MEMORY;
}

static fl_status run_job(fl_context *context, transfer_job *job, fl_transfer *transfer)
{
    context->threads = job->threads;
    if (transfer->fields)
        return run_fields(context, job, transfer);
    if (job->copies.count)
        fl_fill_copies(transfer, &job->copies);
    const fl_status status = (job->partitions ? run_partitioned : run_items)(context, job);
    if (job->copies.count && status == FL_OK && !job->outcome->invalid)
        fl_commit_copies(job->isa, transfer, &job->copies);
    return status;
}

fl_status fl_run_transfers(fl_context *context, fl_transfer *transfers, int count,
                           fl_outcome *outcome)
{
    /* Tests turn the back-off off to have small calls take the ways of large ones. */
    if (count == 1 && context->backoff && is_brief(transfers)) {
        run_briefly(context->isa, transfers, outcome);
        return FL_OK;
    }
    transfer_job jobs[FL_MAX_TRANSFERS];
    fl_status status = FL_OK;
    int started = 0;
    for (; started < count && status == FL_OK && !outcome->invalid; started++)
        status = start_job(context, &transfers[started], outcome, &jobs[started]);
    for (int i = 0; i < started; i++) {
        if (jobs[i].scratch && status == FL_OK && !outcome->invalid)
            status = run_job(context, &jobs[i], &transfers[i]);
        fl_free(jobs[i].scratch);
        fl_free(jobs[i].partitions);
        fl_free(jobs[i].copies.memory);
    }
    return status;
}
