/* The division of a transfer among threads, by the owner-computes rule: they split what is
 * written, so that they need no atomics and sums keep their order. */
#include "drivers/indexing/partition.h"
#include "drivers/indexing/schedule.h"

enum {
    SHARE_BYTES = 4096, /* the least that a thread should get of a slice of the target */
    /* Likewise of one that is written again and again, since a thread prefetches past its share. */
    REWRITTEN_SHARE_BYTES = 16 << 10,
    PART_BYTES = 1024, /* of each row of a gather's result */
    ITEMS_PER_THREAD = 8,
    SLICES_PER_THREAD = 32, /* the fewest that owners can share out evenly */
    PARTITIONED_OWNERS = 8, /* for fewer, sorting costs more than filtering does */
    SMALLEST_STRIPE_BITS = 10,
    CACHED_LINES = 16 * FL_CACHE_BYTES / FL_CACHE_LINE,
};

static const double ITEM_CYCLES = 1e6; /* the most for a work item that can be interrupted */
static const double FILTER_CYCLES = 2; /* what each owner spends on every offset */

/* Shrinks `*tile` towards a multiple of `wanted` even tiles in all, but not so far that threads
 * would share lines. */
static void split_axis(fl_schedule *s, fl_axis axis, ptrdiff_t *tile, ptrdiff_t wanted)
{
    const ptrdiff_t written = s->op.action == FL_GATHER ? axis.dense_stride : axis.array_stride;
    const ptrdiff_t pieces = fl_ceil_div(axis.length, *tile),
                    tiles = fl_nest_tile_count(&s->tiling);
    const bool is_rewritten = s->op.action != FL_GATHER && fl_abs(written) < s->span;
    const ptrdiff_t least = is_rewritten ? REWRITTEN_SHARE_BYTES : SHARE_BYTES;
    const ptrdiff_t most = fl_max(pieces, fl_abs(written) * axis.length / least);
    const ptrdiff_t enough = fl_ceil_div(fl_round_up(tiles, wanted), tiles / pieces);
    *tile = fl_ceil_div(axis.length, fl_min(enough, most));
}

/* For positions that may run in any order. */
static void divide_positions(fl_schedule *s, const fl_selection *selection, int threads)
{
    fl_nest_tiling *tiling = &s->tiling;
    const ptrdiff_t wanted = threads > 1 ? threads * ITEMS_PER_THREAD : 1;
    ptrdiff_t grain = selection->counts ? selection->counts->part_length : 1;
    if (s->op.action == FL_GATHER && s->offsets.dense_stride) /* or parts would share lines */
        grain = fl_round_up(fl_ceil_div(PART_BYTES, fl_abs(s->offsets.dense_stride)), grain);
    if (fl_abs(tiling->rows.array_stride) >= s->span)
        split_axis(s, tiling->rows, &tiling->rows_tile, wanted);
    if (fl_positions(selection) / grain < wanted)
        split_axis(s, tiling->run, &tiling->run_tile, threads);

    const double for_polls = s->cycles / ITEM_CYCLES;
    const ptrdiff_t items = for_polls < 1e9 ? fl_max(wanted, (ptrdiff_t)for_polls) : 1000000000;
    const ptrdiff_t parts = fl_ceil_div(items, fl_nest_tile_count(tiling));
    s->part_length = fl_round_up(fl_ceil_div(fl_positions(selection), parts), grain);
}

FL_INLINE bool cuts_lines(fl_axis axis, ptrdiff_t tile)
{
    return tile < axis.length && fl_abs(axis.array_stride) * tile < FL_CACHE_LINE;
}

/* Whether tiles write to the same lines of the target. Such tiles had better go to one thread. */
static bool tiles_interleave(const fl_nest_tiling *tiling)
{
    return cuts_lines(tiling->run, tiling->run_tile) ||
           cuts_lines(tiling->rows, tiling->rows_tile) ||
           (tiling->outer.ndim > 0 && cuts_lines(tiling->outer.axes[0], 1));
}

/* Threads that take turns within a slice steal each other's lines by prefetching, so they do that
 * only if there are too few slices to go round. */
static void divide_slices(fl_schedule *s, int threads)
{
    fl_nest_tiling *tiling = &s->tiling;
    const bool few_slices = s->revisits || s->offsets.length < SLICES_PER_THREAD * threads;
    if (fl_abs(tiling->rows.array_stride) >= s->span)
        split_axis(s, tiling->rows, &tiling->rows_tile, threads * ITEMS_PER_THREAD);
    else if (few_slices || fl_nest_tile_count(tiling) > 1)
        split_axis(s, tiling->rows, &tiling->rows_tile, threads);
    if (few_slices || fl_nest_tile_count(tiling) > 1)
        split_axis(s, tiling->run, &tiling->run_tile, threads);
}

/* Gives each tile to up to `most` owners. */
static void divide_target(fl_schedule *s, ptrdiff_t most, bool may_allocate)
{
    const bool has_slices =
        s->tiling.run_tile * s->tiling.rows_tile * s->item_size >= FL_CACHE_LINE;
    const ptrdiff_t owners = fl_min(fl_min(s->span / SHARE_BYTES, FL_MAX_OWNERS), most);
    const bool misses_cache =
        !s->is_clustered && fl_min(s->span / FL_CACHE_LINE, s->offsets.length) > CACHED_LINES;
    if (most < 2 || (s->revisits && !has_slices))
        return;
    if (may_allocate &&
        fl_min(owners, s->offsets.length / FL_PARTITION_LENGTH) >= PARTITIONED_OWNERS) {
        /* Small stripes, so that even ordered indices reach every owner in each round. */
        s->striping = (fl_striping){(int)owners, SMALLEST_STRIPE_BITS};
        s->partitions = true;
    } else if (has_slices || misses_cache) {
        /* Every owner reads all the indices, which only slices or cache misses repay. */
        const double visits = (double)fl_nest_tile_count(&s->tiling) * (double)s->offsets.length;
        const ptrdiff_t useful = (ptrdiff_t)(s->cycles / visits / FILTER_CYCLES);
        s->striping = (fl_striping){(int)fl_max(1, fl_min(useful, most)), SMALLEST_STRIPE_BITS};
        while (s->span >> s->striping.stripe_bits > 64 * s->striping.owners)
            s->striping.stripe_bits++;
    }
}

/* Stores of one value may run in any order, which pays if threads would seldom meet in a line. */
static bool fills_apart(const fl_transfer *transfer, const fl_schedule *s)
{
    const bool is_sparse = !transfer->slice.ndim && s->span / s->offsets.length > FL_CACHE_LINE / 4;
    return s->op.action == FL_STORE && transfer->dense_slices.ndim == 1 &&
           !s->offsets.dense_stride && !s->revisits &&
           (s->is_local ? s->span > FL_CACHE_BYTES
                        : is_sparse && !s->is_clustered && s->span > 8 * FL_CACHE_BYTES);
}

void fl_divide_schedule(const fl_transfer *transfer, int threads, fl_schedule *s)
{
    if (s->op.action == FL_GATHER || transfer->selection.counts || fills_apart(transfer, s)) {
        divide_positions(s, &transfer->selection, threads);
    } else if (threads > 1) {
        divide_slices(s, threads);
        s->tiling.by_address = tiles_interleave(&s->tiling);
        divide_target(s, threads / fl_nest_tile_count(&s->tiling), !transfer->fields);
    }
}
