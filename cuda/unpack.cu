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
    int64 row = job.rows.next_digit(entry);
    if (entry >= job.batch.size)
        return;
    const char *pivots = job.pivots + job.batch[entry].of[0];
#pragma unroll 8
    for (int64 step = 0; step < job.count; step++) {
        const int64 k = job.is_inverse ? step : job.count - 1 - step;
        const int64 other = at<Pivot>(pivots, k * job.pivot_stride) - job.base;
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
    int64 last_kept;
    Walk<3> walk; // to, from, and the number of an element's diagonal
};

template <class Item> INLINE void triangle(const TriangleJob &job)
{
    if (const int64 i = thread_in_grid(); i < job.walk.size) {
        const auto offsets = job.walk[i];
        at<Item>(job.to, offsets.of[0]) =
            offsets.of[2] <= job.last_kept ? at<Item>(job.from, offsets.of[1]) : Item{};
    }
}

struct UnpackJob {
    char *p, *lower, *upper; // dense; p may be null
    Matrix lu;
    const int32 *ones; // the column of the 1 in each row of P
    int64 permutes_lower, columns;
    Divisor width, rows; // the width is that of the widest result
    Walk<1> batch;
};

// One pass writes P, L and U.
template <class T> INLINE void unpack(const UnpackJob &job)
{
    int64 entry = thread_in_grid();
    const int64 j = job.width.next_digit(entry), row = entry, i = job.rows.next_digit(entry);
    if (entry >= job.batch.size)
        return;
    const int64 m = job.rows.length, n = job.columns, k = min(m, n);
    const Matrix lu = job.lu + job.batch[entry].of[0];
    const int32 one = job.ones[row];
    const T item = j < n ? lu.item<T>(i, j) : 0;
    if (j < k) {
        const int64 source = job.permutes_lower ? one : i;
        const T below = job.permutes_lower ? lu.item<T>(source, j) : item;
        ((T *)job.lower)[row * k + j] = j < source ? below : j == source;
    }
    if (i < k && j < n)
        ((T *)job.upper)[(entry * k + i) * n + j] = j >= i ? item : 0;
    if (job.p && j < m)
        ((T *)job.p)[row * m + j] = j == one;
}
