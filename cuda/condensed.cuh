// The order of pdist's result: the pairs i < j of n points, row by row.
#pragma once
#include "common.cuh"

struct Pair {
    int64 i, j;
};

INLINE int64 condensed_place(int64 n, int64 i, int64 j) { return i * (2 * n - i - 3) / 2 + j - 1; }

INLINE Pair condensed_pair(int64 n, int64 place)
{
    // Counted from the end, the rows have 1, 2, 3, ... entries.
    const int64 from_end = n * (n - 1) / 2 - 1 - place;
    int64 rows = (sqrt(8.0 * from_end + 1) - 1) / 2;
    rows += (rows + 1) * (rows + 2) / 2 <= from_end;
    rows -= rows * (rows + 1) / 2 > from_end;
    return {n - 2 - rows, n - 1 - (from_end - rows * (rows + 1) / 2)};
}
