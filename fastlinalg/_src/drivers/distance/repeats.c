/* Frequent rows, by Boyer and Moore's majority vote in each slot of a hash table. */
#include "drivers/distance/repeats.h"

#include <math.h>

/* Whether a row with an infinite coordinate is at an infinite distance from any other, or at NaN.
 */
static bool spreads_infinity(const fl_metric *metric)
{
    const bool is_norm =
        fl_is_power(metric->term) || (metric->term == FL_LARGEST && !metric->weights);
    return is_norm && metric->transform == FL_AS_IS && !metric->form;
}

double fl_least_distance(const fl_job *job, fl_matrix row)
{
    const fl_metric *metric = &job->metric;
    if (metric->term == FL_UNEQUAL || fl_counts_bits(metric->term))
        return 0;
    double real;
    job->kernels->scan_rows(metric, &row, 1, &real);
    const double size = fl_read_real(job, &real);
    return isnan(size) || (isinf(size) && spreads_infinity(metric)) ? size : 0;
}

static uint64_t hash_of(const char *bytes, ptrdiff_t count)
{
    uint64_t hash = 0;
    for (ptrdiff_t k = 0; k < count; k += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, bytes + k, sizeof word);
        hash += (uint64_t)word * (uint32_t)(0x9e3779b1u * (uint32_t)(k + 1));
    }
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

static bool are_equal(fl_matrix row, const char *other, ptrdiff_t columns)
{
    const ptrdiff_t size = fl_element_size(row.element), step = row.column_stride;
    if (step == size)
        return memcmp(row.data, other, (size_t)(columns * size)) == 0;
    for (ptrdiff_t k = 0; k < columns; k++)
        if (memcmp(row.data + k * step, other + k * step, (size_t)size) != 0)
            return false;
    return true;
}

bool fl_is_surplus(fl_repeats *repeats, const fl_job *job, fl_matrix given, fl_matrix ready,
                   ptrdiff_t kept, bool are_bounded)
{
    const double least = fl_least_distance(job, ready);
    if (isnan(least))
        return repeats->nan_rows++ > kept;
    if (isinf(least) && are_bounded)
        return true;
    if (kept == 0)
        return false;
    const uint64_t hash = hash_of(ready.data, job->metric.width * job->kernels->size);
    fl_repeat_slot *slot = &repeats->slots[hash >> (64 - FL_REPEAT_SLOT_BITS)];
    const ptrdiff_t columns = job->plan.raw_y ? job->metric.columns : job->metric.width;
    if (slot->row && slot->hash == hash && are_equal(given, slot->row, columns)) {
        slot->votes++;
        return slot->copies++ > kept;
    }
    if (--slot->votes <= 0)
        *slot = (fl_repeat_slot){hash, given.data, 1, 1};
    return false;
}
