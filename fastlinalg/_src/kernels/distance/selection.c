/* Selection in three steps: a bound from the minima of some groups, a list of what is within it,
 * and a sort of that list by counting. Offering the values one by one would mispredict a branch for
 * each that is kept for a while. */
#include "kernels/distance/selection.h"

#include "kernels/distance/ranks.h"
#include "simd/bytes.h"

enum { MASKED = 64 };

typedef struct {
    int count, places[FL_SELECTION_ROOM];
    real values[FL_SELECTION_ROOM + VEC_LANES];
} candidates;

/* With half as many groups again as k, about 1.6 k values are within the k-th of their minima. */
FL_INLINE real bound_of(const real *values, int count, int k)
{
    const int groups = (int)fl_round_up(k + k / 2, VEC_LANES);
    if (count < 2 * groups)
        return (real)INFINITY;
    real minima[2 * FL_MOST_SELECTED + VEC_LANES];
    for (int g = 0; g < groups; g += VEC_LANES) {
        vec least = vec_load(values + g);
        for (int j = g + groups; j + VEC_LANES <= count; j += groups)
            least = vec_min(least, vec_load(values + j));
        vec_store(minima + g, least);
    }
    vec_store(minima + groups, vec_splat((real)INFINITY));
    return kth_least(minima, groups, k);
}

/* Adds the values that are below the bound, or else `equal` to it, until there are `most`. */
FL_INLINE void add_candidates(const real *values, int count, real bound, bool equal, int most,
                              candidates *list)
{
    int found = list->count;
    for (int first = 0; first < count && found < most; first += MASKED) {
        const int some = (int)fl_min(MASKED, count - first);
        uint64_t bits = 0;
        for (int j = 0; j < some; j += VEC_LANES) {
            const vec a = vec_load_upto(values + first + j, some - j), b = vec_splat(bound);
            bits |= (uint64_t)mask_bits(equal ? vec_eq(a, b) : vec_lt(a, b)) << j;
        }
        for (bits &= UINT64_MAX >> (MASKED - some); bits && found < most; bits &= bits - 1) {
            const int place = list->places[found] = first + lowest_bit(bits);
            list->values[found++] = values[place];
        }
    }
    list->count = found;
}

static bool select_along(const void *reals, int count, int k, int order[FL_SELECTION_ROOM])
{
    const real bound = bound_of(reals, count, k);
    candidates list;
    list.count = 0;
    add_candidates(reals, count, bound, false, FL_SELECTION_ROOM, &list);
    add_candidates(reals, count, bound, true, k, &list);
    if (list.count < k || list.count == FL_SELECTION_ROOM)
        return false;

    vec_store(list.values + list.count, vec_splat((real)INFINITY));
    real ranks[FL_SELECTION_ROOM];
    for (int i = 0; i < list.count; i += VEC_LANES)
        vec_store(ranks + i,
                  count_below(list.values, list.count, vec_load(list.values + i), false));
    uint8_t ties[FL_SELECTION_ROOM] = {0};
    for (int i = 0; i < list.count; i++) {
        const int rank = (int)ranks[i];
        order[rank + ties[rank]++] = list.places[i];
    }
    return true;
}

/* Insertion sort, with a column in each lane. */
FL_INLINE void insert_down(int k, const real *reals, int count, int columns, real *values,
                           real *places)
{
    for (int first = 0; first < columns; first += VEC_LANES) {
        vec least[FL_MOST_SELECTED_DOWN], where[FL_MOST_SELECTED_DOWN], place = vec_zero();
        FL_UNROLL_FOR (int r = 0; r < k; r++) {
            least[r] = vec_splat((real)INFINITY);
            where[r] = vec_splat(-1);
        }
        for (int j = 0; j < count; j++, place = vec_add(place, vec_splat(1))) {
            const vec own = vec_load_upto(reals + j * columns + first, columns - first);
            FL_UNROLL_FOR (int r = k - 1; r >= 0; r--) {
                const mask is_less = vec_lt(own, least[r]);
                if (r + 1 < k) {
                    least[r + 1] = vec_select(is_less, least[r], least[r + 1]);
                    where[r + 1] = vec_select(is_less, where[r], where[r + 1]);
                }
                least[r] = vec_select(is_less, own, least[r]);
                where[r] = vec_select(is_less, place, where[r]);
            }
        }
        FL_UNROLL_FOR (int r = 0; r < k; r++) {
            vec_store_upto(values + r * columns + first, least[r], columns - first);
            vec_store_upto(places + r * columns + first, where[r], columns - first);
        }
    }
}

static void select_down(const void *reals, int count, int columns, int k, void *values,
                        void *places)
{
    FL_UNROLL_FOR (int constant = 1; constant <= FL_MOST_SELECTED_DOWN; constant++)
        if (constant == k)
            insert_down(constant, reals, count, columns, values, places);
}

const fl_selection FL_VARIANT(fl_selection) = {select_along, select_down};
