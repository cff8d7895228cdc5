/* What a metric and its rows say about which sums can be trusted. */
#include "kernels/distance/row_sum.h"

static void split_into(double parts[3], double numerator, double denominator)
{
    const split_exponent split = split_ratio(numerator, denominator);
    parts[0] = split.value;
    parts[1] = split.high;
    parts[2] = split.low;
}

static bool can_underflow(const fl_metric *metric)
{
    if (metric->term == FL_ABS || metric->term == FL_BRAY_CURTIS)
        return metric->weights != NULL;
    /* Between unit vectors, what underflows is far below their rounding. */
    return fl_is_power(metric->term) && metric->transform == FL_AS_IS;
}

void KERNEL(complete)(fl_metric *metric)
{
    const bool packed = metric->transform == FL_TO_BITS && !metric->weights;
    metric->width = packed ? fl_ceil_div(metric->columns, FL_REAL_BITS) : metric->columns;

    if (metric->term > FL_SQUARE && fl_is_power(metric->term)) {
        split_into(metric->term_power, metric->p, 1);
        split_into(metric->slope_power, metric->p - 1, 1);
        split_into(metric->root_power, 1, metric->root);
    }

    metric->floor = metric->coarse = 0;
    metric->infinite_weight = false;
    if (!can_underflow(metric))
        return;
    double lightest = 1, heaviest = 1;
    if (metric->weights) {
        const magnitudes weights = magnitudes_of(metric->weights, metric->width);
        lightest = fmin(1, weights.smallest);
        heaviest = isnan(weights.largest) ? NAN : fmin(fmax(1, weights.largest), REAL_MAX);
        metric->infinite_weight = isinf(weights.largest);
    }
    /* Each column can lose a term just short of the normal range, times its weight. */
    metric->floor = heaviest * (REAL_MIN / REAL_EPSILON) * (double)metric->width;
    /* Two different reals differ by half an epsilon of the larger, at least. */
    metric->coarse = pow(4 * REAL_MIN / lightest, 1 / metric->p) * (2 / REAL_EPSILON);
}

void KERNEL(survey)(const fl_metric *metric, const fl_matrix *a, ptrdiff_t rows, void *sizes)
{
    for (ptrdiff_t i = 0; i < rows; i++) {
        const magnitudes row = magnitudes_of(fl_row(a, i), metric->width);
        ((real *)sizes)[i] = !isfinite(row.largest)           ? row.largest
                             : row.smallest >= metric->coarse ? 0
                                                              : (real)metric->floor / 2;
    }
}
