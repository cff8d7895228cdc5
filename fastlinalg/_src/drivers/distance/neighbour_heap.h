/* The k best neighbours so far, as a binary heap with the worst on top. */
#ifndef FL_DISTANCE_NEIGHBOUR_HEAP_H
#define FL_DISTANCE_NEIGHBOUR_HEAP_H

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
    neighbour *entries;
    ptrdiff_t count, k;
} neighbour_heap;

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

FL_INLINE void sift_up(neighbour *entries, ptrdiff_t hole, neighbour entry)
{
    for (; hole > 0 && is_worse(entry, entries[(hole - 1) / 2]); hole = (hole - 1) / 2)
        entries[hole] = entries[(hole - 1) / 2];
    entries[hole] = entry;
}

/* Most entries belong near the bottom, so the hole goes all the way down first (Floyd). */
FL_INLINE void replace_worst(neighbour_heap *best, neighbour entry)
{
    neighbour *entries = best->entries;
    const ptrdiff_t count = best->count;
    ptrdiff_t hole = 0, child = 1;
    for (; child + 1 < count; hole = child, child = 2 * hole + 1) {
        child += is_worse(entries[child + 1], entries[child]);
        entries[hole] = entries[child];
    }
    if (child < count) {
        entries[hole] = entries[child];
        hole = child;
    }
    sift_up(entries, hole, entry);
}

FL_INLINE void offer(neighbour_heap *best, neighbour entry)
{
    if (best->count < best->k)
        sift_up(best->entries, best->count++, entry);
    else if (is_worse(best->entries[0], entry))
        replace_worst(best, entry);
}

#endif
