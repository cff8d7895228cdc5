/* Counting and listing the nonzeros of an array. */
#ifndef FL_INDEXING_NONZERO_H
#define FL_INDEXING_NONZERO_H

#include "drivers/indexing/nest.h"
#include "runtime/parallel.h"

enum { FL_MAX_PARTS = 512 };

/* How many nonzeros come before each of a few equal parts of an array, in C order. With it,
 * threads can each list a part. The last entry, before[parts], is the total. */
typedef struct {
    ptrdiff_t size, part_length;
    int parts;
    ptrdiff_t before[FL_MAX_PARTS + 1];
} fl_part_counts;

/* Even a short mask has several parts, since each item may select a large slice. */
fl_status fl_count_parts(fl_context *context, const fl_view *array, fl_element element,
                         bool is_mask, fl_part_counts *counts);

/* Writes the nonzeros' coordinates in an array of `shape`, which has the same size, to one
 * column per axis. If the array no longer fits its counts, sets `*changed` and stays in bounds. */
fl_status fl_nonzero(fl_context *context, const fl_view *array, fl_element element,
                     const fl_part_counts *counts, int ndim, const ptrdiff_t *shape,
                     ptrdiff_t *const *columns, bool *changed);

/* Counts into `outputs` contiguous items, the dense array of `axes`: an axis with a dense stride
 * of 0 is summed over. The array is not empty. */
fl_status fl_count_nonzero(fl_context *context, const char *array, fl_element element,
                           const fl_nest *axes, ptrdiff_t *counts, ptrdiff_t outputs);

#endif
