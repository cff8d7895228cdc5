#include "kernels/distance/pairs.h"

#define DEFINE_PAIRS(term, sums, cycles)                                                           \
    static void pairs_##term(const pairs *job)                                                     \
    {                                                                                              \
        pairs plain = *job;                                                                        \
        plain.pair.unit = 0; /* as constants */                                                    \
        plain.pair.alone = false;                                                                  \
        if (job->pair.weights)                                                                     \
            sum_pairs((term_kind){term, true, true}, plain);                                       \
        else                                                                                       \
            sum_pairs((term_kind){term, false, true}, plain);                                      \
    }
#define LIST_PAIRS(term, sums, cycles) pairs_##term,

FL_TERMS(DEFINE_PAIRS)
static void (*const PAIRS[])(const pairs *) = {FL_TERMS(LIST_PAIRS)};

void KERNEL(sum_pairs)(const fl_metric *metric, fl_term term, const fl_matrix *x,
                       const fl_matrix *y, ptrdiff_t count, void *sums, ptrdiff_t plane)
{
    const row_pair pair = {.weights = metric->weights,
                           .width = metric->width,
                           .p = power_of(metric->term_power, term)};
    PAIRS[term](&(pairs){*x, *y, count, pair, sums, plane});
}

/* One pass for x.x, y.y and x.y, where making unit vectors would take three. */
double KERNEL(quick_cosine)(const void *x, const void *y, ptrdiff_t columns)
{
    enum { SUMS = 3, RUN = 32 * VEC_LANES };
    vec total[SUMS] = {vec_zero(), vec_zero(), vec_zero()},
        rest[SUMS] = {vec_zero(), vec_zero(), vec_zero()};
    for (ptrdiff_t k = 0; k < columns;) {
        vec part[SUMS] = {vec_zero(), vec_zero(), vec_zero()};
        for (const ptrdiff_t end = fl_min(k + RUN, columns); k < end; k += VEC_LANES) {
            const vec a = vec_load_upto((const real *)x + k, end - k);
            const vec b = vec_load_upto((const real *)y + k, end - k);
            part[0] = vec_muladd(a, a, part[0]);
            part[1] = vec_muladd(b, b, part[1]);
            part[2] = vec_muladd(a, b, part[2]);
        }
        FL_UNROLL_FOR (int s = 0; s < SUMS; s++) {
            rest[s] = vec_add(rest[s], part[s]);
            fold(&total[s], &rest[s]);
        }
    }
    const double xx = vec_first(vec_sum_across(total[0])), yy = vec_first(vec_sum_across(total[1]));
    const double distance = 1 - vec_first(vec_sum_across(total[2])) / (sqrt(xx) * sqrt(yy));
    const double least = (double)columns * (REAL_MIN / REAL_EPSILON);
    const bool in_range = xx >= least && yy >= least && xx + yy <= REAL_MAX;
    /* Below this, cancellation would leave too few digits. */
    return in_range && distance >= 1e-3 ? fmin(distance, 2) : NAN;
}
