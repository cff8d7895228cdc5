/* The few least of a run of distances, found by vectors. */
#ifndef FL_DISTANCE_SELECTION_H
#define FL_DISTANCE_SELECTION_H

#include "runtime/common.h"

enum { FL_MOST_SELECTED = 32, FL_SELECTION_ROOM = 3 * FL_MOST_SELECTED };

/* Lists the places of the k least reals, by value and then place; k is at most their count and
 * FL_MOST_SELECTED. It may give up and return false, as it does if a NaN would be among them. */
typedef bool fl_selection(const void *reals, int count, int k, int order[FL_SELECTION_ROOM]);

#endif
