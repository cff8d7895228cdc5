#include "runtime/scratch.h"

#include <stdlib.h>

/* Plain malloc with the padding noted before the block: aligned_alloc is missing from MSVC, and
 * in glibc it bypasses the per-thread cache that makes small calls cheap. */
void *fl_allocate(size_t bytes)
{
    unsigned char *start = bytes < PTRDIFF_MAX ? malloc(bytes + FL_CACHE_LINE) : NULL;
    if (!start)
        return NULL;
    const size_t padding = FL_CACHE_LINE - (uintptr_t)start % FL_CACHE_LINE;
    start[padding - 1] = (unsigned char)padding;
    return start + padding;
}

void fl_free(void *block)
{
    unsigned char *aligned = block;
    if (aligned)
        free(aligned - aligned[-1]);
}
