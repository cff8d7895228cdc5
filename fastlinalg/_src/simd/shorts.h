/* Products of 16-bit integers, two of which lie in each lane of a vector of floats.
 *
 *   int_sums, int_sums_zero()        a 32-bit integer for each lane
 *   add_short_products(sums, a, b)   adds both products of each lane
 */
#ifndef FL_SIMD_SHORTS_H
#define FL_SIMD_SHORTS_H

#include "simd/simd.h"

#ifdef FL_SIMD_X86_H

typedef ivec int_sums;

FL_INLINE int_sums int_sums_zero(void) { return MM(set1_epi32)(0); }

FL_INLINE int_sums add_short_products(int_sums sums, vec a, vec b)
{
    return MM(add_epi32)(sums, MM(madd_epi16)(as_ints(a), as_ints(b)));
}

#else

typedef struct {
    int32_t lanes[VEC_LANES];
} int_sums;

FL_INLINE int_sums int_sums_zero(void) { return (int_sums){{0}}; }

FL_INLINE int_sums add_short_products(int_sums sums, vec a, vec b)
{
    int16_t x[2 * VEC_LANES], y[2 * VEC_LANES];
    memcpy(x, &a, sizeof x);
    memcpy(y, &b, sizeof y);
    for (int i = 0; i < VEC_LANES; i++)
        sums.lanes[i] += x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1];
    return sums;
}

#endif

#endif
