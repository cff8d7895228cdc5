/* Loops that do nothing but multiply and add, or read. For GCC and Clang, with -march=native. */
#include <stddef.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef double vec __attribute__((vector_size(VECTOR_BYTES), aligned(8)));
enum { LANES = VECTOR_BYTES / 8, CHAINS = 12, STREAMS = 4 };

volatile double sink;

/* Does `count` float64 multiply-adds, in enough independent chains to fill the pipelines. */
void multiply_add(ptrdiff_t count)
{
    const vec half = (vec){0} + (sink * 0 + 0.5);
    vec sums[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        sums[i] = half * (double)i;
    for (; count > 0; count -= CHAINS * LANES)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * half + half;
    for (int i = 1; i < CHAINS; i++)
        sums[0] += sums[i];
    for (int lane = 0; lane < LANES; lane++)
        sink = sums[0][lane];
}

/* Reads in several places at once, since one stream does not saturate a core's bandwidth. */
void read_all(const vec *data, ptrdiff_t bytes)
{
    const ptrdiff_t length = bytes / VECTOR_BYTES / STREAMS;
    vec sum = {0};
    for (ptrdiff_t i = 0; i < length; i++)
        sum += (data[i] + data[i + length]) + (data[i + 2 * length] + data[i + 3 * length]);
    for (int lane = 0; lane < LANES; lane++)
        sink = sum[lane];
}
