/* Scratch memory: aligned blocks, and a way to cut one into arrays. */
#ifndef FL_SCRATCH_H
#define FL_SCRATCH_H

#include "runtime/common.h"

/* A block that starts on a cache line, or NULL. One of no bytes never fails. */
void *fl_allocate(size_t bytes);
void fl_free(void *block);

/* For a new block, as NumPy does for its arrays: faulting a large one in by small pages can take
 * longer than filling it. */
void fl_ask_for_huge_pages(void *start, size_t bytes);

/* Reserves a cache-aligned array in a block of `*total` bytes so far; returns its offset. */
FL_INLINE size_t fl_reserve(size_t *total, ptrdiff_t bytes)
{
    const size_t offset = *total;
    *total += (size_t)fl_round_up(bytes, FL_CACHE_LINE);
    return offset;
}

#endif
