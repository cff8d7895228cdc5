#include "drivers/indexing/schedule.h"

enum {
    CACHE_BYTES = 256 << 10, /* what a loop may count on finding in the second cache */
    TILE_BYTES = 32 << 10,   /* per offset, which bounds the time between polls */
    CROSSED_ITEMS = 64,      /* the side of a tile where the two arrays run different ways */
    LOOP_START = 256,        /* the cost of starting a loop, in bytes of traffic */
    SHARE_BYTES = 2048,      /* the least that a thread should get of a slice of the target */
    ITEMS_PER_THREAD = 8,
};

static const double ITEM_CYCLES = 1e6;

/* The selected offsets, seen as if they were an axis. */
typedef struct {
    fl_axis axis;   /* with the smallest stride of the indexed axes */
    ptrdiff_t span; /* the bytes that the offsets range over */
} offset_pattern;

static void add_indexed_axes(fl_nest *nest, const fl_selection *selection)
{
    for (int i = 0; i < selection->index_count; i++) {
        const fl_indexed_axis *axis = &selection->indices[i].axis;
        fl_nest_add(nest, (fl_axis){axis->extent, axis->stride, 0});
    }
    for (int i = 0; selection->census && i < selection->masked.ndim; i++)
        fl_nest_add(nest, (fl_axis){selection->masked.shape[i], selection->masked.strides[i], 0});
}

static offset_pattern pattern_of(const fl_transfer *transfer)
{
    fl_nest indexed;
    indexed.ndim = 0;
    add_indexed_axes(&indexed, &transfer->selection);
    const fl_view *dense = &transfer->dense_slices;
    offset_pattern pattern = {{transfer->selection.count,
                               indexed.ndim ? indexed.axes[0].array_stride : 0,
                               dense->strides[dense->ndim - 1]},
                              transfer->item_size};
    for (int i = 0; i < indexed.ndim; i++)
        pattern.span += (indexed.axes[i].length - 1) * fl_abs(indexed.axes[i].array_stride);
    return pattern;
}

static bool target_overlaps_itself(const fl_transfer *transfer)
{
    if (transfer->action == FL_GATHER)
        return false;
    fl_nest whole = transfer->slice;
    add_indexed_axes(&whole, &transfer->selection);
    return fl_nest_overlaps(&whole, transfer->item_size);
}

static ptrdiff_t traffic(ptrdiff_t stride) { return fl_min(fl_abs(stride), FL_CACHE_LINE); }

/* The cost of an item if this is the innermost loop. Scattered writes are the dearer. */
static ptrdiff_t loop_cost(fl_axis axis, fl_action action)
{
    const ptrdiff_t written = action == FL_GATHER ? axis.dense_stride : axis.array_stride;
    return traffic(axis.array_stride) + traffic(axis.dense_stride) + traffic(written) / 4 +
           LOOP_START / axis.length;
}

static int cheapest_axis(const fl_nest *nest, fl_action action)
{
    int best = nest->ndim ? 0 : -1;
    for (int i = 1; i < nest->ndim; i++)
        if (loop_cost(nest->axes[i], action) < loop_cost(nest->axes[best], action))
            best = i;
    return best;
}

static bool is_contiguous(fl_axis axis, ptrdiff_t size)
{
    return axis.array_stride == size && (axis.dense_stride == size || axis.dense_stride == 0);
}

static bool has_kernels(ptrdiff_t size) { return size <= FL_MAX_ITEM_SIZE && !(size & (size - 1)); }

/* Data moves by size, not type: a few contiguous items can be one, and an odd item is its bytes. */
static int choose_item(fl_nest *slice, const fl_transfer *transfer)
{
    ptrdiff_t size = transfer->item_size;
    if (transfer->action != FL_GATHER && transfer->action != FL_STORE)
        return (int)size;
    if (!has_kernels(size)) {
        fl_nest_add(slice, (fl_axis){size, 1, 1});
        size = 1;
    }
    if (slice->ndim && slice->axes[0].array_stride == size && slice->axes[0].dense_stride == size &&
        has_kernels(size * slice->axes[0].length))
        size *= fl_nest_remove(slice, 0).length;
    return (int)size;
}

/* The innermost loop goes along a slice, or, with a run of one item, across the offsets. */
static fl_axis choose_run(fl_nest *slice, fl_axis offsets, fl_action action, int size)
{
    for (int i = 0; i < slice->ndim; i++)
        if (is_contiguous(slice->axes[i], size) &&
            (offsets.length > 2 || slice->axes[i].length > 8))
            return fl_nest_remove(slice, i);
    const int best = cheapest_axis(slice, action);
    const bool along =
        best >= 0 && loop_cost(slice->axes[best], action) <= loop_cost(offsets, action);
    return fl_nest_remove(slice, along ? best : -1);
}

/* Whether, in either array, steps along `outer` come back to the lines that `inner` has left. */
static bool is_crossed(fl_axis inner, fl_axis outer)
{
    return inner.length > 1 && outer.length > 1 &&
           (fl_abs(outer.array_stride) < fl_abs(inner.array_stride) ||
            (outer.dense_stride && fl_abs(outer.dense_stride) < fl_abs(inner.dense_stride)));
}

static ptrdiff_t clamp(ptrdiff_t value, ptrdiff_t low, ptrdiff_t high)
{
    return fl_min(fl_max(value, low), high);
}

/* Sizes the tile so that what it returns to is still in the cache. */
static void choose_tile(fl_schedule *schedule, offset_pattern pattern, bool is_mask)
{
    fl_tiling *tiling = &schedule->tiling;
    const ptrdiff_t size = schedule->item_size, line_items = FL_CACHE_LINE / size;
    /* Offsets may return to any line of their span, but those of a mask never turn back. */
    const ptrdiff_t lines = fl_min(pattern.axis.length, is_mask ? CROSSED_ITEMS : CACHE_BYTES);
    const ptrdiff_t cached_spans = CACHE_BYTES / fl_min(pattern.span, lines * FL_CACHE_LINE);

    tiling->run_tile = TILE_BYTES / size;
    if (is_crossed(tiling->run, pattern.axis)) {
        const bool far_apart = fl_max(traffic(tiling->run.array_stride),
                                      traffic(tiling->run.dense_stride)) == FL_CACHE_LINE;
        const bool spans_apart = fl_abs(tiling->run.array_stride) >= pattern.span;
        tiling->run_tile = clamp(spans_apart ? cached_spans : CACHE_BYTES, fl_max(line_items, 8),
                                 far_apart ? CROSSED_ITEMS : 8 * CROSSED_ITEMS);
    }
    tiling->run_tile = fl_min(tiling->run_tile, tiling->run.length);

    const bool crossed = is_crossed(pattern.axis, tiling->rows);
    tiling->rows_tile = TILE_BYTES / (size * tiling->run_tile);
    if (fl_abs(tiling->rows.array_stride) >= pattern.span)
        tiling->rows_tile = fl_min(
            tiling->rows_tile, fl_max(cached_spans / tiling->run_tile, crossed ? line_items : 1));
    tiling->rows_tile = clamp(tiling->rows_tile, 1, tiling->rows.length);
    schedule->batch_length = crossed ? CROSSED_ITEMS : PTRDIFF_MAX;
}

/* A rough cost of one offset, over the whole slice. */
static double slice_cycles(const fl_schedule *schedule, offset_pattern pattern)
{
    const fl_tiling *tiling = &schedule->tiling;
    const double items = (double)tiling->run.length, size = schedule->item_size;
    const double spread = (double)fl_max(pattern.span / pattern.axis.length, schedule->item_size);
    double run_cycles = 2 + (spread < FL_CACHE_LINE ? spread : FL_CACHE_LINE) / 8;
    if (is_contiguous(tiling->run, schedule->item_size))
        run_cycles += 4 + items * size / 6;
    else if (items > 1)
        run_cycles += 4 + items * (2 + (double)traffic(tiling->run.array_stride) / 8);
    return 1 + run_cycles * (double)tiling->rows.length * (double)fl_nest_size(&tiling->outer);
}

/* Shrinks `*tile` towards `wanted` tiles in all, but not so far that threads would share lines. */
static void split_axis(const fl_tiling *tiling, fl_axis axis, ptrdiff_t *tile, ptrdiff_t wanted)
{
    const ptrdiff_t others = fl_tile_count(tiling) / fl_ceil_div(axis.length, *tile);
    const ptrdiff_t most = fl_max(1, fl_abs(axis.array_stride) * axis.length / SHARE_BYTES);
    const ptrdiff_t pieces = fl_min(fl_ceil_div(wanted, others), most);
    *tile = fl_ceil_div(axis.length, fl_max(pieces, fl_ceil_div(axis.length, *tile)));
}

/* Threads split what is written, so that they need no atomics and sums keep their order. */
static void divide(fl_schedule *schedule, const fl_transfer *transfer, offset_pattern pattern,
                   int threads)
{
    const fl_selection *selection = &transfer->selection;
    fl_tiling *tiling = &schedule->tiling;
    const ptrdiff_t wanted = threads > 1 ? threads * ITEMS_PER_THREAD : 1;
    const bool any_order = transfer->action == FL_GATHER || selection->census;
    const bool is_large = pattern.span > 4 * CACHE_BYTES;

    if (fl_abs(tiling->rows.array_stride) >= pattern.span || !any_order)
        split_axis(tiling, tiling->rows, &tiling->rows_tile, wanted);
    if (!any_order || selection->count < wanted)
        split_axis(tiling, tiling->run, &tiling->run_tile, threads);
    schedule->tiles = fl_tile_count(tiling);

    if (any_order) {
        const double for_polls = schedule->cycles / ITEM_CYCLES;
        const ptrdiff_t items = for_polls < 1e9 ? fl_max(wanted, (ptrdiff_t)for_polls) : 1000000000;
        const ptrdiff_t length =
            fl_ceil_div(fl_positions(selection), fl_ceil_div(items, schedule->tiles));
        schedule->part_length =
            fl_round_up(length, selection->census ? selection->census->part_length : 1);
    } else if (schedule->tiles < threads) {
        /* Every owner reads all the indices, which only slices or cache misses repay. */
        if (tiling->run_tile * tiling->rows_tile * schedule->item_size >= FL_CACHE_LINE || is_large)
            schedule->owners = threads / (int)schedule->tiles;
    }
}

void fl_make_schedule(const fl_context *context, const fl_transfer *transfer, fl_schedule *schedule)
{
    const fl_selection *selection = &transfer->selection;
    const offset_pattern pattern = pattern_of(transfer);
    fl_tiling *tiling = &schedule->tiling;
    fl_nest *slice = &tiling->outer;

    *slice = transfer->slice;
    schedule->item_size = choose_item(slice, transfer);
    tiling->run = choose_run(slice, pattern.axis, transfer->action, schedule->item_size);
    tiling->rows = fl_nest_remove(slice, cheapest_axis(slice, transfer->action));
    choose_tile(schedule, pattern, selection->census);
    schedule->prefetch = pattern.span > CACHE_BYTES;
    schedule->cycles = (double)selection->count * slice_cycles(schedule, pattern) +
                       0.25 * (double)fl_positions(selection);

    schedule->part_length = fl_positions(selection);
    schedule->owners = 1;
    schedule->slice_by_slice = target_overlaps_itself(transfer);
    if (schedule->slice_by_slice)
        schedule->tiles = fl_tile_count(tiling);
    else
        divide(schedule, transfer, pattern, fl_threads_for(context, schedule->cycles));
    schedule->parts = fl_ceil_div(fl_positions(selection), schedule->part_length);
}
