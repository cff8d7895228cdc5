/* The k best neighbours so far, as a heap with the worst on top. */
#ifndef FL_DISTANCE_SHORTLIST_H
#define FL_DISTANCE_SHORTLIST_H

#include <math.h>
#include <string.h>

#include "runtime/common.h"

/* No distance is negative, so their bits sort as they do, with NaN last. Comparing those takes no
 * branch, and a heap's branches cannot be predicted. */
typedef struct {
    uint64_t key;
    ptrdiff_t index;
} neighbour;

typedef struct {
    neighbour *heap;
    ptrdiff_t count, k;
} shortlist;

FL_INLINE neighbour neighbour_at(double distance, ptrdiff_t index)
{
    const uint64_t nan = 0x7ff8000000000000;
    uint64_t key;
    memcpy(&key, &distance, sizeof key);
    key &= UINT64_MAX >> 1;
    return (neighbour){key < nan ? key : nan, index};
}

FL_INLINE double distance_of(neighbour entry)
{
    double distance;
    memcpy(&distance, &entry.key, sizeof distance);
    return distance;
}

FL_INLINE bool is_worse(neighbour a, neighbour b) { return a.key + (a.index > b.index) > b.key; }

FL_INLINE void sift_up(neighbour *heap, ptrdiff_t hole, neighbour entry)
{
    for (; hole > 0 && is_worse(entry, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = entry;
}

/* Most entries belong near the bottom, so the hole goes all the way down first. */
FL_INLINE void replace_worst(shortlist *list, neighbour entry)
{
    neighbour *heap = list->heap;
    const ptrdiff_t count = list->count;
    ptrdiff_t hole = 0, child = 1;
    for (; child + 1 < count; hole = child, child = 2 * hole + 1) {
        child += is_worse(heap[child + 1], heap[child]);
        heap[hole] = heap[child];
    }
    if (child < count) {
        heap[hole] = heap[child];
        hole = child;
    }
    sift_up(heap, hole, entry);
}

/* Indices must come in increasing order. */
FL_INLINE void offer(shortlist *list, neighbour entry)
{
    if (list->count < list->k)
        sift_up(list->heap, list->count++, entry);
    else if (entry.key < list->heap[0].key)
        replace_worst(list, entry);
}

FL_INLINE neighbour take_worst(shortlist *list)
{
    const neighbour worst = list->heap[0];
    list->count--;
    replace_worst(list, list->heap[list->count]);
    return worst;
}

#endif
