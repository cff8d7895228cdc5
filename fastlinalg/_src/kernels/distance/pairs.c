/* Sums between rows that are read where they lie, for when each is used too seldom to pack. */
#include "kernels/distance/row_sum.h"

typedef struct {
    const fl_metric *metric;
    fl_matrix x, y;
    ptrdiff_t count;
    real *sums;
    ptrdiff_t plane;
} pairs;

/* A vector of pairs at a time, so that one transposition does all their horizontal sums. */
FL_INLINE void sum_pairs(term_kind kind, pairs job)
{
    const int sums = fl_term_sums(kind.term);
    row_pair pair = {.weights = job.metric->weights,
                     .width = job.metric->width,
                     .p = power_of(job.metric->term_power, kind.term)};
    for (ptrdiff_t first = 0; first < job.count; first += VEC_LANES) {
        const ptrdiff_t count = fl_min(VEC_LANES, job.count - first);
        vec spread[FL_MAX_SUMS][VEC_LANES];
        for (ptrdiff_t i = 0; i < VEC_LANES; i++) {
            vec sum[FL_MAX_SUMS] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
            if (i < count) {
                pair.x = fl_row(&job.x, first + i);
                pair.y = fl_row(&job.y, first + i);
                if (fl_term_cycles(kind.term) == 1 && pair.width < VEC_LANES)
                    step_at(kind, sum, &pair, 0, pair.width);
                else
                    sum_row(kind, &pair, sum);
            }
    FL_UNROLL for (int s = 0; s < sums; s++)
                spread[s][i] = sum[s];
        }
        for (int s = 0; s < sums; s++)
            vec_store_upto(job.sums + s * job.plane + first, join_lanes(kind, spread[s]), count);
    }
}

#define DEFINE_PAIRS(term, sums, cycles)                                                           \
    static void pairs_##term(const pairs *job)                                                     \
    {                                                                                              \
        if (job->metric->weights)                                                                  \
            sum_pairs((term_kind){term, true, true}, *job);                                        \
        else                                                                                       \
            sum_pairs((term_kind){term, false, true}, *job);                                       \
    }
#define LIST_PAIRS(term, sums, cycles) pairs_##term,

FL_TERMS(DEFINE_PAIRS)
static void (*const PAIRS[])(const pairs *) = {FL_TERMS(LIST_PAIRS)};

void KERNEL(sum_pairs)(const fl_metric *metric, const fl_matrix *x, const fl_matrix *y,
                       ptrdiff_t count, void *sums, ptrdiff_t plane)
{
    PAIRS[metric->term](&(pairs){metric, *x, *y, count, sums, plane});
}
