/* The search for pivots that are out of range. */
#include "drivers/linalg/linalg.h"
#include "runtime/scratch.h"

typedef struct {
    const fl_stack *pivots;
    int64_t (*ranges)[2]; /* one per thread */
} job;

FL_INLINE void widen(int64_t range[2], const char *pivots, ptrdiff_t count, ptrdiff_t stride,
                     ptrdiff_t size)
{
    /* Apart, so that the common int32 is compared in vectors. */
    int32_t narrow_least = INT32_MAX, narrow_greatest = INT32_MIN;
    int64_t least = range[0], greatest = range[1];
    for (ptrdiff_t i = 0; i < count; i++) {
        if (size == 4) {
            const int32_t pivot = *(const int32_t *)(pivots + i * stride);
            narrow_least = pivot < narrow_least ? pivot : narrow_least;
            narrow_greatest = pivot > narrow_greatest ? pivot : narrow_greatest;
        } else {
            const int64_t pivot = *(const int64_t *)(pivots + i * stride);
            least = pivot < least ? pivot : least;
            greatest = pivot > greatest ? pivot : greatest;
        }
    }
    range[0] = size == 4 && narrow_least < least ? narrow_least : least;
    range[1] = size == 4 && narrow_greatest > greatest ? narrow_greatest : greatest;
}

static void find_ranges(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const job *j = untyped;
    const fl_stack *p = j->pivots;
    int64_t range[2];
    memcpy(range, j->ranges[worker->index], sizeof range);
    if (p->item_size == 4 && fl_is_contiguous(p))
        widen(range, fl_matrix_at(p, begin), (end - begin) * p->rows, 4, 4);
    else
        for (ptrdiff_t matrix = begin; matrix < end; matrix++)
            widen(range, fl_matrix_at(p, matrix), p->rows, p->row_stride, p->item_size);
    memcpy(j->ranges[worker->index], range, sizeof range);
}

fl_status fl_find_pivot_range(fl_context *context, const fl_stack *pivots, int64_t range[2])
{
    const job j = {pivots, fl_allocate((size_t)context->threads * sizeof *j.ranges)};
    if (!j.ranges)
        return FL_NO_MEMORY;
    for (int thread = 0; thread < context->threads; thread++) {
        j.ranges[thread][0] = range[0] = INT64_MAX;
        j.ranges[thread][1] = range[1] = INT64_MIN;
    }
    const fl_status status = fl_parallel_for(
        context, &(fl_loop){find_ranges, &j, pivots->count, (double)pivots->rows, 0});
    for (int thread = 0; thread < context->threads; thread++) {
        range[0] = j.ranges[thread][0] < range[0] ? j.ranges[thread][0] : range[0];
        range[1] = j.ranges[thread][1] > range[1] ? j.ranges[thread][1] : range[1];
    }
    fl_free(j.ranges);
    return status;
}
