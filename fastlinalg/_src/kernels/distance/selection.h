/* The few least of a run of distances, found by vectors. */
#ifndef FL_DISTANCE_SELECTION_H
#define FL_DISTANCE_SELECTION_H

#include "runtime/common.h"

enum { FL_MOST_SELECTED = 32, FL_SELECTION_ROOM = 3 * FL_MOST_SELECTED, FL_MOST_SELECTED_DOWN = 4 };

/* Both take the k least reals, by value and then place; k is at most their count. */
typedef struct {
    /* Lists their places, for k up to FL_MOST_SELECTED. It may give up and return false, as it does
     * if a NaN would be among them. */
    bool (*along)(const void *reals, int count, int k, int order[FL_SELECTION_ROOM]);
    /* For each column of [count][columns], and k up to FL_MOST_SELECTED_DOWN, writes their values
     * and places as [k][columns]. It takes only finite ones, and has -1 for the place of the rest.
     */
    void (*down)(const void *reals, int count, int columns, int k, void *values, void *places);
} fl_selection;

#endif
