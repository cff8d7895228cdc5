/* The filter of an exhaustive search: quick sums for a block of pairs, perhaps in a narrower type
 * than the distances, and the limit beyond which such a sum rules its pair out. */
#ifndef FL_DISTANCE_FILTER_H
#define FL_DISTANCE_FILTER_H

#include "drivers/distance/quantized_sums.h"
#include "kernels/distance/narrow_rows.h"

/* It points into itself, and must not be copied. */
typedef struct {
    fl_job job; /* the search, in the filter's type and on the rows that the filter reads */
    fl_tiling tiling;
    fl_quantized quantized;      /* if its shortcut is */
    fl_narrow_sums *narrow_sums; /* or NULL, if Y has to be made ready */
    bool is_own;                 /* its ready rows are those of the search too */
    bool is_exact;               /* its sums have no error */
    double relative_margin, absolute_margin, rounding, scale;
    size_t ready_x;
} fl_filter;

/* Some ready queries, and a block of Y. */
typedef struct {
    fl_matrix x, y;
    ptrdiff_t rows, columns;
    bool y_is_ready;
} fl_filter_block;

void fl_plan_filter(fl_filter *filter, const fl_job *job, ptrdiff_t rows, ptrdiff_t columns,
                    size_t *scratch_bytes);

/* The rough cost of a pair. */
double fl_filter_cycles(const fl_job *job);

/* The limit for `next_within` that passes every pair at a distance below `bound`. */
double fl_filter_limit(const fl_filter *filter, double bound);

/* Returns a block with the queries from row i on. */
fl_filter_block fl_filter_queries(const fl_filter *filter, const fl_matrix operands[], ptrdiff_t i,
                                  ptrdiff_t rows, fl_worker *worker);
/* Gives it the rows of Y from j on. */
void fl_filter_rows(const fl_filter *filter, fl_filter_block *block, const fl_matrix operands[],
                    ptrdiff_t j, ptrdiff_t columns);
void fl_ready_filter_rows(const fl_filter *filter, fl_filter_block *block, fl_worker *worker);

/* Hands the sink each query's sums, with i and j counted in the block. */
void fl_run_filter(const fl_filter *filter, fl_filter_block *block, fl_sink *sink, void *argument,
                   fl_worker *worker);

#endif
