/* Loop interchange and cache blocking for a transfer: from the strides, which axis is innermost and
 * how large a tile is. */
#include "drivers/indexing/schedule.h"

enum {
    TILE_BYTES = 32 << 10, /* per offset, which bounds the time between polls */
    CROSSED_ITEMS = 64,    /* the side of a tile where the two arrays run different ways */
    LOOP_START = 256,      /* the cost of starting a loop, in bytes of traffic */
    PAGE_BYTES = 4096,
    SAMPLE = 64, /* offsets to judge the rest by */
};

static const double SAMPLING_CYCLES = 1e5; /* the least for a job that repays a sample */

static void describe_offsets(fl_schedule *s, const fl_transfer *transfer)
{
    const fl_nest *indexed = &transfer->selection.axes;
    const fl_view *dense = &transfer->dense_slices;
    s->offsets =
        (fl_axis){transfer->selection.count, indexed->ndim ? indexed->axes[0].array_stride : 0,
                  dense->strides[dense->ndim - 1]};
    s->span = transfer->item_size;
    for (int i = 0; i < indexed->ndim; i++)
        s->span += (indexed->axes[i].length - 1) * fl_abs(indexed->axes[i].array_stride);
}

/* Roughly how many offsets of a sample lie in the same unit of bytes as an earlier one. */
FL_INLINE int count_revisits(const ptrdiff_t *offsets, ptrdiff_t unit)
{
    uint8_t last_seen[256] = {0};
    int revisits = 0;
    for (int i = 1; i < SAMPLE; i++) {
        uint8_t *slot = &last_seen[(uint64_t)(offsets[i] / unit) * 0x9e3779b97f4a7c15 >> 56];
        revisits += offsets[*slot] / unit == offsets[i] / unit;
        *slot = (uint8_t)i;
    }
    return revisits;
}

static void sample_offsets(fl_schedule *s, fl_isa isa, const fl_transfer *transfer)
{
    const fl_selection *selection = &transfer->selection;
    const double bytes = (double)fl_nest_size(&transfer->slice) * (double)transfer->item_size;
    ptrdiff_t offsets[SAMPLE], work[FL_WORK_BYTES(SAMPLE) / sizeof(ptrdiff_t)];
    s->revisits = true;
    s->repeats = s->is_local = s->is_clustered = false;
    if (s->op.action == FL_GATHER || selection->counts || selection->count < SAMPLE ||
        (double)selection->count * (8 + bytes) < SAMPLING_CYCLES ||
        fl_select(isa, selection, (selection->count - SAMPLE) / 2, SAMPLE, offsets, work) < 0)
        return;
    int repeats = 0, nearby = 0;
    for (int i = 1; i < SAMPLE; i++) {
        repeats += offsets[i] == offsets[i - 1];
        nearby += fl_abs(offsets[i] - offsets[i - 1]) <= PAGE_BYTES;
    }
    s->revisits = count_revisits(offsets, 1) > SAMPLE / 2;
    s->is_clustered = count_revisits(offsets, PAGE_BYTES) > SAMPLE / 3;
    s->repeats = repeats > SAMPLE / 2;
    s->is_local = nearby > SAMPLE / 2;
}

static bool target_overlaps_itself(const fl_transfer *transfer)
{
    if (transfer->op.action == FL_GATHER || transfer->op.action == FL_CHECK)
        return false;
    fl_nest whole = transfer->slice;
    for (int i = 0; i < transfer->selection.axes.ndim; i++)
        fl_nest_add(&whole, transfer->selection.axes.axes[i]);
    return fl_nest_overlaps(&whole, transfer->item_size);
}

static ptrdiff_t traffic(ptrdiff_t stride) { return fl_min(fl_abs(stride), FL_CACHE_LINE); }

/* Lines that are a multiple of half a page apart evict each other from the first cache. */
static ptrdiff_t conflicts(fl_axis axis)
{
    const bool collide = (axis.array_stride && axis.array_stride % (PAGE_BYTES / 2) == 0) ||
                         (axis.dense_stride && axis.dense_stride % (PAGE_BYTES / 2) == 0);
    return collide && axis.length > 8 ? FL_CACHE_LINE / 2 : 0;
}

/* The cost of an item if this is the innermost loop. Scattered writes are the dearer. */
static ptrdiff_t loop_cost(fl_axis axis, fl_action action)
{
    const ptrdiff_t written = action == FL_GATHER ? axis.dense_stride : axis.array_stride;
    return traffic(axis.array_stride) + traffic(axis.dense_stride) + traffic(written) / 4 +
           conflicts(axis) + LOOP_START / axis.length;
}

static int cheapest_axis(const fl_nest *nest, fl_action action)
{
    int best = nest->ndim ? 0 : -1;
    for (int i = 1; i < nest->ndim; i++)
        if (loop_cost(nest->axes[i], action) < loop_cost(nest->axes[best], action))
            best = i;
    return best;
}

static bool is_contiguous(fl_axis axis, const fl_schedule *s)
{
    return axis.array_stride == s->item_size &&
           (axis.dense_stride == s->dense_size || axis.dense_stride == 0);
}

/* Copies go by size, not type: a few contiguous items can be one, and an odd item is its bytes. */
static fl_item_op copy_op(fl_action action, fl_nest *slice, ptrdiff_t size)
{
    if (!fl_has_copy_op(size)) {
        fl_nest_add(slice, (fl_axis){size, 1, 1});
        size = 1;
    }
    if (slice->ndim && slice->axes[0].array_stride == size && slice->axes[0].dense_stride == size &&
        fl_has_copy_op(size * slice->axes[0].length))
        size *= fl_nest_remove(slice, 0).length;
    return fl_copy_op(action, size);
}

/* The innermost loop goes along a slice, or, with a run of one item, across the offsets. */
static fl_axis choose_run(const fl_schedule *s, fl_nest *slice)
{
    for (int i = 0; i < slice->ndim; i++)
        if (is_contiguous(slice->axes[i], s) &&
            (s->offsets.length > 2 || slice->axes[i].length > 8))
            return fl_nest_remove(slice, i);
    const fl_action action = s->op.action;
    const int best = cheapest_axis(slice, action);
    /* Sums that follow each other into one item each wait for the last. */
    const ptrdiff_t waiting = s->repeats && action >= FL_ADD ? 2 * FL_CACHE_LINE : 0;
    const bool along = best >= 0 && loop_cost(slice->axes[best], action) <=
                                        loop_cost(s->offsets, action) + waiting;
    return fl_nest_remove(slice, along ? best : -1);
}

/* Whether, in either array, steps along `outer` come back to the lines that `inner` has left. */
static bool is_crossed(fl_axis inner, fl_axis outer)
{
    return inner.length > 1 && outer.length > 1 &&
           (fl_abs(outer.array_stride) < fl_abs(inner.array_stride) ||
            (outer.dense_stride && fl_abs(outer.dense_stride) < fl_abs(inner.dense_stride)));
}

/* How far to go along an axis before coming back for the rest of its lines. Lines that are pages
 * apart compete for a few sets of the cache, and are each a stream to the prefetcher. */
static ptrdiff_t crossed_length(fl_axis axis)
{
    const ptrdiff_t stride = fl_max(fl_abs(axis.array_stride), fl_abs(axis.dense_stride));
    return stride >= PAGE_BYTES || conflicts(axis) ? CROSSED_ITEMS / 4
           : stride >= FL_CACHE_LINE               ? CROSSED_ITEMS
                                                   : 8 * CROSSED_ITEMS;
}

/* Sizes the tile so that what it returns to is still in the cache. */
static void choose_tile(fl_schedule *s, bool is_mask)
{
    fl_nest_tiling *tiling = &s->tiling;
    const ptrdiff_t line_items = FL_CACHE_LINE / s->item_size;
    /* Offsets may return to any line of their span, but those of a mask never turn back. */
    const ptrdiff_t lines = fl_min(s->offsets.length, is_mask ? CROSSED_ITEMS : FL_CACHE_BYTES);
    const ptrdiff_t cached_spans = FL_CACHE_BYTES / fl_min(s->span, lines * FL_CACHE_LINE);

    /* One slice is a plain transposition. With more, short runs cost as much as they save. */
    const bool transposes = s->offsets.length == 1 && is_crossed(tiling->run, tiling->rows);
    const bool crosses_offsets = is_crossed(tiling->run, s->offsets);
    ptrdiff_t run = TILE_BYTES / s->item_size;
    if (transposes || crosses_offsets)
        run = fl_max(crossed_length(tiling->run), line_items);
    if (crosses_offsets && fl_abs(tiling->run.array_stride) >= s->span)
        run = fl_min(run, fl_max(cached_spans, fl_max(line_items, 8)));
    tiling->run_tile = run = fl_min(run, tiling->run.length);

    const bool crossed = is_crossed(s->offsets, tiling->rows);
    ptrdiff_t rows = TILE_BYTES / (s->item_size * run);
    if (fl_abs(tiling->rows.array_stride) >= s->span)
        rows = fl_min(rows, fl_max(cached_spans / run, crossed ? line_items : 1));
    tiling->rows_tile = fl_min(rows, tiling->rows.length);
    s->offsets_tile = crossed ? fl_min(crossed_length(s->offsets), CROSSED_ITEMS) : PTRDIFF_MAX;
}

/* A rough cost of one offset, over the whole slice. It errs on the high side, since a second core
 * brings its caches too. */
static double slice_cycles(const fl_schedule *s)
{
    const fl_nest_tiling *tiling = &s->tiling;
    const double items = (double)tiling->run.length, bytes = (double)(s->item_size + s->dense_size);
    const double item_cycles = s->op.array == FL_FLOAT16 ? 8 : 4;
    const ptrdiff_t spread = fl_max(s->span / s->offsets.length, s->item_size);
    double run_cycles = item_cycles + (double)traffic(spread) / 8;
    if (is_contiguous(tiling->run, s))
        run_cycles += 4 + items * bytes / (s->op.action < FL_ADD ? 5 : 4);
    else if (items > 1)
        run_cycles += 4 + items * (item_cycles + (double)traffic(tiling->run.array_stride) / 8);
    return 3 + run_cycles * (double)tiling->rows.length * (double)fl_nest_size(&tiling->outer);
}

void fl_make_schedule(const fl_context *context, const fl_transfer *transfer, int copies,
                      fl_schedule *s)
{
    const fl_selection *selection = &transfer->selection;
    const fl_conversion *conversion = transfer->converts ? &transfer->conversion : NULL;
    const fl_action action = transfer->op.action;
    fl_nest *slice = &s->tiling.outer;

    *slice = transfer->slice;
    s->op = action >= FL_ADD ? transfer->op
            : conversion     ? fl_copy_op(action, transfer->item_size)
                             : copy_op(action, slice, transfer->item_size);
    s->item_size = fl_element_size(s->op.array);
    s->dense_size = fl_element_size(conversion ? conversion->from : s->op.dense);
    describe_offsets(s, transfer);
    sample_offsets(s, context->isa, transfer);
    s->tiling.run = choose_run(s, slice);
    s->tiling.rows = fl_nest_remove(slice, cheapest_axis(slice, action));
    choose_tile(s, selection->counts);
    s->cycles = (double)selection->count * slice_cycles(s) + 0.25 * (double)fl_positions(selection);

    s->part_length = fl_positions(selection);
    s->tiling.by_address = false;
    s->striping.owners = 1;
    s->partitions = false;
    s->slice_by_slice = target_overlaps_itself(transfer);
    if (copies > 1)
        s->part_length = fl_ceil_div(s->part_length, copies);
    else if (!s->slice_by_slice)
        fl_divide_schedule(transfer, fl_threads_for(context, s->cycles), s);
    s->tiles = fl_nest_tile_count(&s->tiling);
    s->parts = fl_ceil_div(fl_positions(selection), s->part_length);
    /* A single block of offsets would serve tile after tile. */
    const bool has_items = s->tiling.run_tile == 1 && s->tiling.rows_tile == 1 &&
                           !s->slice_by_slice &&
                           (s->tiles == 1 || selection->count > fl_block_length(selection));
    s->at_indices = has_items && selection->index_count == 1 && !selection->flat.ndim &&
                    transfer->dense_slices.ndim == 1 && !conversion && s->striping.owners == 1;
}
