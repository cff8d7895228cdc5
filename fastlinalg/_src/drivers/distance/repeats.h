/* Rows that no filter can rule out, since their distances tie or are NaN, but that cannot matter:
 * of equal rows only the first few can be among the nearest, and likewise of the rows with a NaN.
 */
#ifndef FL_DISTANCE_REPEATS_H
#define FL_DISTANCE_REPEATS_H

#include "drivers/distance/job.h"

enum { FL_REPEAT_SLOT_BITS = 8 };

typedef struct {
    uint64_t hash;
    const char *row;
    ptrdiff_t copies, votes;
} fl_repeat_slot;

/* The rows so far. All zeros stand for none. */
typedef struct {
    ptrdiff_t nan_rows;
    fl_repeat_slot slots[1 << FL_REPEAT_SLOT_BITS];
} fl_repeats;

/* What no distance of a ready row is below: NaN if it has one that reaches them all, infinity if it
 * has one of those that does, and otherwise 0. */
double fl_least_distance(const fl_job *job, fl_matrix row);

/* Counts the next row, and returns whether more than `kept` like it came before; with 0, rows of
 * numbers are never surplus. An infinite row is, once the queries all `are_bounded`. `given` must
 * stay in place, and `ready` is of the job's type. */
bool fl_is_surplus(fl_repeats *repeats, const fl_job *job, fl_matrix given, fl_matrix ready,
                   ptrdiff_t kept, bool are_bounded);

#endif
