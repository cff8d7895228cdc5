/* Neighbour search as a reduction: a source finds the candidates for each row of X, a *query*, and
 * a reduction keeps what it wants of their distances. */
#ifndef FL_DISTANCE_SEARCH_H
#define FL_DISTANCE_SEARCH_H

#include "drivers/distance/job.h"
#include "kernels/distance/selection.h"

/* Row i of X, in one part of Y. */
typedef struct {
    const fl_matrix *operands; /* of its entry of the batch */
    ptrdiff_t i, part;
    void *state; /* the reduction's own */
} fl_query;

/* The first two functions return a bound: only rows at a smaller distance matter, or at the same
 * if they come before a row that was taken. With NaN, any row may. */
typedef struct fl_reduction {
    /* If not 0, only so many nearest rows matter. With 0 any number may, but none at a NaN. */
    ptrdiff_t kept;
    ptrdiff_t state_bytes;
    double (*start)(const struct fl_reduction *reduction, const fl_query *query);
    /* Takes the distances, in the result's type, to `count` rows: `indices`, or if that is NULL
     * those from `first` on. */
    double (*take)(const fl_query *query, const fl_matrix *distances, ptrdiff_t count,
                   ptrdiff_t first, const ptrdiff_t *indices);
    void (*finish)(const fl_job *job, const fl_query *query, fl_worker *worker);
    ptrdiff_t first_index;      /* of Y's rows */
    const fl_selection *select; /* for the result's type, if the reduction needs it */
} fl_reduction;

FL_INLINE double fl_distance_at(const fl_matrix *distances, ptrdiff_t column)
{
    const void *entry = fl_submatrix(*distances, 0, column).data;
    return distances->element == FL_FLOAT32 ? *(const float *)entry : *(const double *)entry;
}

/* Sorts indices, and distances of this size (0 for none) with them. */
void fl_sort_by_index(ptrdiff_t indices[], char *distances, ptrdiff_t size, ptrdiff_t count,
                      fl_worker *worker);

/* The reduction of fl_nearest. */
fl_reduction fl_nearest_reduction(const fl_job *job, ptrdiff_t k, ptrdiff_t first_index);

/* The source that looks at every row, in each of `parts` equal parts of Y. */
fl_status fl_search_exhaustively(fl_context *context, fl_job *job, const fl_reduction *reduction,
                                 ptrdiff_t parts);

#endif
