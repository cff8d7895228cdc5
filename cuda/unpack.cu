// Permutations from pivots, triangles, and the unpacking of LU factors.
#include "common.cuh"

constexpr int THREADS = 256;

struct RangeJob {
    const char *pivots;
    // The inverted least and the greatest, plus 2^63, so that both start at 0 and grow.
    uint64 *found;
    Walk<1> walk;
};

template <class Pivot> INLINE void pivot_range(const RangeJob &job)
{
    // A lane with nothing to read repeats the first pivot.
    int64 least = at<Pivot>(job.pivots), greatest = least;
    for (int64 i = thread_in_grid(); i < job.walk.size; i += int64(gridDim.x) * THREADS) {
        const int64 pivot = at<Pivot>(job.pivots, job.walk[i].of[0]);
        least = min(least, pivot), greatest = max(greatest, pivot);
    }
    const int64 inverted_least = lane_max(~least);
    greatest = lane_max(greatest);
    if (lane_index() < 2)
        atomicMax(job.found + lane_index(),
                  (lane_index() ? greatest : inverted_least) + (1ull << 63));
}

struct PermutationJob {
    char *out;
    int64 is_out_wide;
    const char *pivots;
    int64 pivot_stride, count, base, is_inverse;
    Divisor rows;
    Walk<1> batch;
};

// Each thread follows one row through the swaps, so none waits for another. Backwards, that finds
// where the row came from.
template <class Pivot> INLINE void trace_swaps(const PermutationJob &job)
{
    const int64 number = thread_in_grid();
    int64 entry = number;
    Pivot row = job.rows.next_digit(entry);
    if (entry >= job.batch.size)
        return;
    const Pivot count = job.count, step = job.is_inverse ? 1 : -1;
    Pivot k = job.is_inverse ? 0 : count - 1;
    const char *pivot = job.pivots + job.batch[entry].of[0] + k * job.pivot_stride;
#pragma unroll 8
    for (Pivot done = 0; done < count; done++, k += step, pivot += step * job.pivot_stride) {
        const Pivot other = at<Pivot>(pivot) - Pivot(job.base);
        row = row == k ? other : row == other ? k : row;
    }
    if (job.is_out_wide)
        at<int64>(job.out, number * sizeof(int64)) = row;
    else
        at<int32>(job.out, number * sizeof(int32)) = row;
}

struct TriangleJob {
    char *to;
    const char *from;
    int64 last_kept, zeroes_rest;
    Walk<3> walk; // to, from, and the number of an element's diagonal
};

template <class Item> INLINE void triangle(const TriangleJob &job)
{
    if (const int64 i = thread_in_grid(); i < job.walk.size) {
        const auto offsets = job.walk[i];
        const bool is_kept = offsets.of[2] <= job.last_kept;
        const Item item = is_kept ? at<Item>(job.from, offsets.of[1]) : Item{};
        if (is_kept || job.zeroes_rest)
            at<Item>(job.to, offsets.of[0]) = item;
    }
}

struct UnpackJob {
    char *p, *lower, *upper; // dense; p may be null
    Matrix lu;
    const int32 *ones; // the column of the 1 in each row of P
    int64 permutes_lower, columns;
    Divisor packs, rows; // packs in a row of the widest result
    Walk<1> batch;
};

// One pass writes P, L and U. A thread takes PACK adjacent columns, and PACK divides every width.
template <class T, int PACK> INLINE void unpack(const UnpackJob &job)
{
    int64 entry = thread_in_grid();
    const int first = PACK * job.packs.next_digit(entry);
    const int64 row = entry;
    const int i = job.rows.next_digit(entry);
    if (entry >= job.batch.size)
        return;
    const int m = job.rows.length, n = job.columns, k = min(m, n), one = job.ones[row];
    const Matrix lu = job.lu + job.batch[entry].of[0];
    const auto read = [&](int source) {
        Adjacent<T, PACK> items;
        UNROLL_FOR (int e = 0; e < PACK; e++)
            items.of[e] = first < n ? lu.item<T>(source, first + e) : 0;
        return items;
    };
    const auto write = [&](char *to, int64 start, auto value_of) {
        Adjacent<T, PACK> items;
        UNROLL_FOR (int e = 0; e < PACK; e++)
            items.of[e] = value_of(e, first + e);
        at<Adjacent<T, PACK>>(to, (start + first) * sizeof(T)) = items;
    };

    const int source = job.permutes_lower ? one : i;
    const auto own = read(i), lower = job.permutes_lower ? read(source) : own;
    if (first < k)
        write(job.lower, row * k,
              [&](int e, int j) { return j < source ? lower.of[e] : j == source; });
    if (i < k && first < n)
        write(job.upper, (entry * k + i) * n, [&](int e, int j) { return j >= i ? own.of[e] : 0; });
    if (job.p && first < m)
        write(job.p, row * m, [&](int, int j) { return j == one; });
}
