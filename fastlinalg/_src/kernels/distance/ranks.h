/* Order statistics of a few reals by counting (enumeration sort), which takes no branch. */
#ifndef FL_DISTANCE_RANKS_H
#define FL_DISTANCE_RANKS_H

#include "simd/composite.h"
#include "simd/shuffle.h"

FL_INLINE real least_of(vec a) { return -vec_first(vec_max_across(vec_neg(a))); }

/* For each lane of `own`, how many values are below it, or `or_equal`. An infinity follows them. */
FL_INLINE vec count_below(const real values[], ptrdiff_t count, vec own, bool or_equal)
{
    vec counts[2] = {vec_zero(), vec_zero()};
    for (ptrdiff_t j = 0; j < count; j += 2)
        FL_UNROLL_FOR (int c = 0; c < 2; c++) {
            const vec other = vec_splat(values[j + c]);
            counts[c] = vec_add_where(or_equal ? vec_le(other, own) : vec_lt(other, own), counts[c],
                                      vec_splat(1));
        }
    return vec_add(counts[0], counts[1]);
}

/* The k-th least of some values, which are followed by a vector of infinities. */
FL_INLINE real kth_least(const real values[], ptrdiff_t count, ptrdiff_t k)
{
    const vec infinity = vec_splat((real)INFINITY);
    vec least = infinity;
    for (ptrdiff_t i = 0; i < count; i += VEC_LANES) {
        const vec own = vec_load(values + i);
        const vec ranks = k > 1 ? count_below(values, count, own, true) : vec_splat(1);
        least = vec_min(least, vec_select(vec_le(vec_splat((real)k), ranks), own, infinity));
    }
    return least_of(least);
}

#endif
