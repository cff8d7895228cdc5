/* The order of a transfer's loops, and its division among threads. */
#ifndef FL_INDEXING_SCHEDULE_H
#define FL_INDEXING_SCHEDULE_H

#include "drivers/indexing/transfer.h"

enum { FL_CACHE_BYTES = 256 << 10 }; /* what a loop may count on finding in the second cache */

/* The slice is cut into tiles, and the positions into parts. A work item takes one tile through
 * one part in order, for the offsets of one owner. */
typedef struct {
    fl_item_op op;
    ptrdiff_t item_size, dense_size;
    fl_axis offsets; /* as if they were an axis, with the smallest stride of the indexed ones */
    ptrdiff_t span;  /* the bytes that they range over */
    /* What a sample of them suggests, which steers the speed and never the result. */
    bool revisits;     /* they keep returning to a few slices */
    bool repeats;      /* most are the same as the one before */
    bool is_local;     /* most are within a page of the one before */
    bool is_clustered; /* many are in a few pages, which will be in the cache */
    fl_nest_tiling tiling;
    ptrdiff_t offsets_tile; /* the most offsets to a kernel call */
    double cycles;

    ptrdiff_t tiles, parts, part_length;
    fl_striping striping;
    bool partitions; /* whether the offsets are sorted by owner, or each owner filters them all */
    bool slice_by_slice; /* slices of the target overlap, so one thread takes them in turn */
    bool at_indices;     /* one index selects single items, for which the kernels need no offsets */
} fl_schedule;

/* For a transfer of at least one byte. Each of several copies of the target gets one part. */
void fl_make_schedule(const fl_context *context, const fl_transfer *transfer, int copies,
                      fl_schedule *schedule);

/* Its last step, which turns the schedule of one thread into that of several. */
void fl_divide_schedule(const fl_transfer *transfer, int threads, fl_schedule *schedule);

#endif
