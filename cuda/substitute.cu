// Solving with triangles of order at most 32. A thread takes one right-hand side, in shared memory.
#include "common.cuh"

constexpr int THREADS = 128;

struct Triangle {
    Matrix a; // null if there is none
    int64 has_unit_diagonal;
};

struct SubstituteJob {
    Matrix x, b; // they may be the same; a null b is the identity
    Triangle lower, upper;
    const char *pivots;    // int32 and contiguous, or null
    int64 are_pivots_last; // undone after the triangles, rather than applied before
    int64 order;
    Divisor columns;
    Walk<4> batch; // x, b, both triangles, pivots
};

template <class T> INLINE void substitute(const SubstituteJob &job)
{
    extern __shared__ double shared[];
    int64 entry = thread_in_grid();
    const int64 column = job.columns.next_digit(entry);
    if (entry >= job.batch.size)
        return;
    const auto offsets = job.batch[entry];
    const int n = job.order;
    const auto x = [&](int i) -> T & { return ((T *)shared)[i * THREADS + threadIdx.x]; };
    const auto swap_with_pivot = [&](int k) {
        T &other = x(at<int32>(job.pivots, offsets.of[3] + k * sizeof(int32)));
        const T own = x(k);
        x(k) = other, other = own;
    };
    // Solves for x(i), given those from `first` to `end`.
    const auto solve_row = [&](const Triangle &triangle, int i, int first, int end) {
        const Matrix a = triangle.a + offsets.of[2];
        T rest = x(i);
#pragma unroll 4
        for (int j = first; j < end; j++)
            rest = fma(-a.item<T>(i, j), x(j), rest);
        x(i) = triangle.has_unit_diagonal ? rest : rest / a.item<T>(i, i);
    };

    for (int i = 0; i < n; i++)
        x(i) = job.b.data ? (job.b + offsets.of[1]).item<T>(i, column) : i == column;
    NO_UNROLL_FOR (int k = 0; k < n && job.pivots && !job.are_pivots_last; k++)
        swap_with_pivot(k);
    NO_UNROLL_FOR (int i = 0; i < n && job.lower.a.data; i++)
        solve_row(job.lower, i, 0, i);
    NO_UNROLL_FOR (int i = n - 1; i >= 0 && job.upper.a.data; i--)
        solve_row(job.upper, i, i + 1, n);
    NO_UNROLL_FOR (int k = n - 1; k >= 0 && job.pivots && job.are_pivots_last; k--)
        swap_with_pivot(k);
    for (int i = 0; i < n; i++)
        (job.x + offsets.of[0]).item<T>(i, column) = x(i);
}
