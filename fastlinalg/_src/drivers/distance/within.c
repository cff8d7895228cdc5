/* The reduction that keeps the rows within a radius of each query, and the sort of its lists. */
#include <math.h>

#include "drivers/distance/search.h"
#include "simd/bytes.h"

enum { RANKED = 48, SORTED_PER_POLL = 1 << 14 };
enum { MAPPED_RANGE = 1 << 13, MOST_MAPPED = 1 << 10 };

typedef struct {
    fl_reduction reduction;
    fl_neighbour_lists lists;
} radius_reduction;

typedef struct {
    fl_neighbour_lists lists;
    ptrdiff_t *place; /* and after it the end */
    double radius, bound;
} radius_query;

static double start(const fl_reduction *reduction, const fl_query *query)
{
    const fl_matrix radii = fl_submatrix(query->operands[FL_OUT], query->i, 0);
    radius_query *own = query->state;
    own->lists = ((const radius_reduction *)reduction)->lists;
    own->place = fl_row(&query->operands[FL_INDICES], query->i);
    own->radius = fl_distance_at(&radii, 0);
    return own->bound = isinf(own->radius)            ? NAN
                        : radii.element == FL_FLOAT32 ? nextafterf((float)own->radius, INFINITY)
                                                      : nextafter(own->radius, INFINITY);
}

static double take(const fl_query *query, const fl_matrix *distances, ptrdiff_t count,
                   ptrdiff_t first, const ptrdiff_t *indices)
{
    const radius_query own = *(const radius_query *)query->state;
    ptrdiff_t place = own.place[0];
    for (ptrdiff_t j = 0; j < count; j++) {
        const double distance = fl_distance_at(distances, j);
        if (!(distance <= own.radius))
            continue;
        if (place < own.place[1]) {
            own.lists.indices[place] = indices ? indices[j] : first + j;
            if (own.lists.distances && distances->element == FL_FLOAT32)
                ((float *)own.lists.distances)[place] = (float)distance;
            else if (own.lists.distances)
                ((double *)own.lists.distances)[place] = distance;
        }
        place++;
    }
    own.place[0] = place;
    return own.bound;
}

static void finish(const fl_job *job, const fl_query *query, fl_worker *worker)
{
    (void)job, (void)query, (void)worker;
}

fl_status fl_within(fl_context *context, fl_job *job, const fl_neighbour_lists *lists,
                    ptrdiff_t first_index)
{
    const radius_reduction own = {{.state_bytes = sizeof(radius_query),
                                   .start = start,
                                   .take = take,
                                   .finish = finish,
                                   .first_index = first_index},
                                  *lists};
    return fl_search_exhaustively(context, job, &own.reduction, 1);
}

FL_INLINE void move(ptrdiff_t size, ptrdiff_t to_indices[], char *to_distances, ptrdiff_t to,
                    const ptrdiff_t indices[], const char *distances, ptrdiff_t from)
{
    to_indices[to] = indices[from];
    if (size)
        memcpy(to_distances + to * size, distances + from * size, (size_t)size);
}

/* Enumeration sort: each goes to the number of smaller ones, which takes no branch. */
FL_INLINE void sort_few(ptrdiff_t size, ptrdiff_t indices[], char *distances, ptrdiff_t count)
{
    ptrdiff_t keys[RANKED];
    char values[RANKED * sizeof(double)];
    for (ptrdiff_t i = 0; i < count; i++)
        move(size, keys, values, i, indices, distances, i);
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t rank = 0;
        for (ptrdiff_t j = 0; j < count; j++)
            rank += (uint64_t)(keys[j] - keys[i]) >> 63;
        move(size, indices, distances, (ptrdiff_t)rank, keys, values, i);
    }
}

/* Indices that lie close together are marked in a bitmap, and read back from it in order. */
FL_INLINE void sort_by_bitmap(ptrdiff_t size, ptrdiff_t indices[], char *distances, ptrdiff_t count,
                              ptrdiff_t least, ptrdiff_t range)
{
    uint64_t words[MAPPED_RANGE / 64];
    uint16_t places[MAPPED_RANGE];
    char values[MOST_MAPPED * sizeof(double)];
    memset(words, 0, (size_t)fl_ceil_div(range, 64) * sizeof *words);
    if (size)
        memcpy(values, distances, (size_t)(count * size));
    for (ptrdiff_t i = 0; i < count; i++) {
        const size_t key = (size_t)(indices[i] - least);
        words[key / 64] |= (uint64_t)1 << key % 64;
        places[key] = (uint16_t)i;
    }
    for (ptrdiff_t first = 0, i = 0; first < range; first += 64)
        for (uint64_t bits = words[first / 64]; bits; bits &= bits - 1, i++) {
            const ptrdiff_t key = first + lowest_bit(bits);
            indices[i] = least + key;
            if (size)
                memcpy(distances + i * size, values + places[key] * size, (size_t)size);
        }
}

FL_INLINE void swap(ptrdiff_t size, ptrdiff_t indices[], char *distances, ptrdiff_t a, ptrdiff_t b)
{
    ptrdiff_t index;
    char distance[sizeof(double)];
    move(size, &index, distance, 0, indices, distances, a);
    move(size, indices, distances, a, indices, distances, b);
    move(size, indices, distances, b, &index, distance, 0);
}

/* Radix exchange on the range of the indices, which all differ, with Lomuto's partition. Returns
 * the length of the lower part, or 0 if all is sorted. */
FL_INLINE ptrdiff_t halve(ptrdiff_t size, ptrdiff_t indices[], char *distances, ptrdiff_t count)
{
    ptrdiff_t least = PTRDIFF_MAX, most = -1, lower = 0;
    bool ascends = true;
    for (ptrdiff_t i = 0; i < count; i++) {
        ascends &= indices[i] > most;
        least = fl_min(least, indices[i]);
        most = fl_max(most, indices[i]);
    }
    if (ascends)
        return 0;
    if (most - least < fl_min(MAPPED_RANGE, count * count) && count <= MOST_MAPPED) {
        sort_by_bitmap(size, indices, distances, count, least, most - least + 1);
        return 0;
    }
    if (count <= RANKED) {
        sort_few(size, indices, distances, count);
        return 0;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        const bool is_lower = indices[i] <= least + (most - least) / 2;
        swap(size, indices, distances, i, lower);
        lower += is_lower;
    }
    return lower < count ? lower : 0;
}

/* Apart, so that its buffers are not on the stack at every level of the recursion. */
FL_NOINLINE ptrdiff_t halve_any(ptrdiff_t size, ptrdiff_t indices[], char *distances,
                                ptrdiff_t count)
{
    return size == 0               ? halve(0, indices, NULL, count)
           : size == sizeof(float) ? halve(sizeof(float), indices, distances, count)
                                   : halve(sizeof(double), indices, distances, count);
}

void fl_sort_by_index(ptrdiff_t indices[], char *distances, ptrdiff_t size, ptrdiff_t count,
                      fl_worker *worker)
{
    if (count > SORTED_PER_POLL && fl_cancelled(worker))
        return;
    const ptrdiff_t lower = halve_any(size, indices, distances, count);
    if (lower > 0) {
        fl_sort_by_index(indices, distances, size, lower, worker);
        fl_sort_by_index(indices + lower, size ? distances + lower * size : NULL, size,
                         count - lower, worker);
    }
}

typedef struct {
    fl_neighbour_lists lists;
    ptrdiff_t size;
    const ptrdiff_t *offsets;
} sorting;

static void sort_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const sorting *own = argument;
    for (const ptrdiff_t *offset = own->offsets + begin; offset < own->offsets + end; offset++)
        fl_sort_by_index(own->lists.indices + *offset,
                         own->size ? own->lists.distances + *offset * own->size : NULL, own->size,
                         offset[1] - offset[0], worker);
}

fl_status fl_sort_neighbours(fl_context *context, const fl_neighbour_lists *lists,
                             ptrdiff_t distance_size, const ptrdiff_t offsets[], ptrdiff_t count)
{
    const double cycles = 10 + 30 * (double)offsets[count] / (double)fl_max(1, count);
    const sorting own = {*lists, distance_size, offsets};
    return fl_parallel_for(context, &(fl_loop){sort_task, &own, count, cycles, 0});
}
