/* Preloaded before glibc: counts, poisons and refuses the blocks that some code allocates. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

void *__libc_malloc(size_t bytes);
void __libc_free(void *block);

enum { MAX_RANGES = 64, MAX_BLOCKS = 16 };

static struct {
    uintptr_t low, high;
} ranges[MAX_RANGES];
static struct {
    void *start;
    size_t bytes;
} blocks[MAX_BLOCKS];
static int range_count;

/* The allocation that brings `countdown` to 0 fails. */
long countdown, live_bytes, peak_bytes;

void watch(uintptr_t low, uintptr_t high)
{
    ranges[range_count].low = low;
    ranges[range_count++].high = high;
}

static int is_watched(uintptr_t caller)
{
    for (int i = 0; i < range_count; i++)
        if (ranges[i].low <= caller && caller < ranges[i].high)
            return 1;
    return 0;
}

void *malloc(size_t bytes)
{
    if (!is_watched((uintptr_t)__builtin_return_address(0)))
        return __libc_malloc(bytes);
    void *start = --countdown == 0 ? NULL : __libc_malloc(bytes);
    if (!start)
        return NULL;
    live_bytes += (long)bytes;
    peak_bytes = live_bytes > peak_bytes ? live_bytes : peak_bytes;
    for (int i = 0; i < MAX_BLOCKS; i++)
        if (!blocks[i].start) {
            blocks[i].start = start;
            blocks[i].bytes = bytes;
            break;
        }
    return memset(start, 0xff, bytes); /* NaN, or -1 */
}

void free(void *start)
{
    for (int i = 0; start && live_bytes && i < MAX_BLOCKS; i++)
        if (blocks[i].start == start) {
            live_bytes -= (long)blocks[i].bytes;
            blocks[i].start = NULL;
        }
    __libc_free(start);
}
