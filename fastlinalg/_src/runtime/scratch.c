/* Aligned blocks from malloc, on huge pages if they are large. */
#define _DEFAULT_SOURCE

#include "runtime/scratch.h"

#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

void fl_ask_for_huge_pages(void *start, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    const size_t page = 2 << 20, head = (0 - (uintptr_t)start) % page;
    if (bytes >= 2 * page)
        madvise((char *)start + head, (bytes - head) / page * page, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

#define NOTHING ((void *)(uintptr_t)FL_CACHE_LINE)

/* Plain malloc with the padding noted before the block: aligned_alloc is missing from MSVC, and
 * in glibc it bypasses the per-thread cache that makes small calls cheap. */
void *fl_allocate(size_t bytes)
{
    if (bytes == 0)
        return NOTHING;
    unsigned char *start = bytes < PTRDIFF_MAX ? malloc(bytes + FL_CACHE_LINE) : NULL;
    if (!start)
        return NULL;
    fl_ask_for_huge_pages(start, bytes);
    const size_t padding = FL_CACHE_LINE - (uintptr_t)start % FL_CACHE_LINE;
    start[padding - 1] = (unsigned char)padding;
    return start + padding;
}

void fl_free(void *block)
{
    unsigned char *aligned = block;
    if (aligned && block != NOTHING)
        free(aligned - aligned[-1]);
}
