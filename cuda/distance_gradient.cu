// Gradients of the Minkowski family with respect to x.
//
// Each element of the result is a sum over pairs. Those are dealt out in parts, so that there is
// work for the whole GPU, and `sum_parts` adds the parts up in order: there are no atomics.
#include "condensed.cuh"
#include "distance_terms.cuh"
#include "tile.cuh"

constexpr int THREADS = 256;
constexpr int DEPTH = 16;      // rows of y in shared memory at a time
constexpr int OWN_COLUMNS = 4; // of the result, per thread

struct GradientJob {
    char *out; // parts x kept x m x columns
    Matrix x, y, grad, dist;
    int64 m, n, columns, is_condensed;
    double p, factor;
    int64 parts, steps_per_part;
    Walk<4> kept, summed; // x, y, grad, dist; x is broadcast along `summed`
};

// What all columns of a pair share.
template <class T> struct Coefficients {
    T factor, scale;
};

template <Term term, class T>
INLINE Coefficients<T> coefficients(const GradientJob &job, int64 grad_offset, int64 dist_offset)
{
    const T grad = at<T>(job.grad.data, grad_offset);
    if (!job.dist.data) // the slope does not depend on the distance
        return {grad * T(job.factor), 1};
    const T dist = at<T>(job.dist.data, dist_offset);
    if (dist == 0 || dist != dist)
        return {dist, 1};
    if (term == POWER || term == LARGEST)
        return {grad, dist};
    // With a power of two near 1 / dist, no quotient leaves the range.
    constexpr int LIMIT = sizeof(T) == 4 ? 126 : 1022;
    const T scale = ldexp(T(1), -max(-LIMIT, min(ilogb(dist), LIMIT))), rest = dist * scale;
    return {grad / (term == CUBE ? rest * rest : rest), scale};
}

template <Term term, class T> INLINE T add_slope(T sum, T diff, Coefficients<T> pair, T p)
{
    const T size = fabs(diff), sign = size > 0 ? copysign(T(1), diff) : diff;
    const T scaled = diff * pair.scale;
    const T slope = term == ABS       ? sign
                    : term == SQUARE  ? scaled
                    : term == CUBE    ? scaled * fabs(scaled)
                    : term == LARGEST ? (size == pair.scale ? sign : 0)
                    : size > 0        ? sign * pow(size / pair.scale, p - 1)
                                      : diff;
    return fma(slope, pair.factor, sum);
}

// A block owns a tile of the result, and the rows of y pass by: a step is DEPTH of them.
template <class T, Term term, bool NARROW> INLINE void all_pairs_gradient(const GradientJob &job)
{
    constexpr int ACROSS = NARROW ? 2 : 16, OWN_ROWS = NARROW ? 1 : 4;
    constexpr int ROWS = THREADS / ACROSS * OWN_ROWS, COLUMNS = ACROSS * OWN_COLUMNS;
    __shared__ Slab<T, ROWS, DEPTH> factors, scales;
    __shared__ Slab<T, COLUMNS, DEPTH> others;

    unsigned block = blockIdx.x;
    const int64 first_k = int64(next_digit(block, ceil_divide(job.columns, COLUMNS))) * COLUMNS;
    const int64 first_i = int64(next_digit(block, ceil_divide(job.m, ROWS))) * ROWS;
    const int64 entry = next_digit(block, job.kept.size), part = block;
    const int own_i = threadIdx.x / ACROSS * OWN_ROWS, own_k = threadIdx.x % ACROSS * OWN_COLUMNS;
    const auto for_own = [&](auto visit) {
        UNROLL_FOR (int i = 0; i < OWN_ROWS; i++)
            UNROLL_FOR (int k = 0; k < OWN_COLUMNS; k++)
                visit(i, k, first_i + own_i + i < job.m && first_k + own_k + k < job.columns);
    };

    const auto kept = job.kept[entry];
    T x[OWN_ROWS][OWN_COLUMNS], totals[OWN_ROWS][OWN_COLUMNS] = {};
    for_own([&](int i, int k, bool exists) {
        x[i][k] =
            exists ? (job.x + kept.of[0]).item<T>(first_i + own_i + i, first_k + own_k + k) : 0;
    });

    const int64 slabs = ceil_divide(job.n, DEPTH), first_step = part * job.steps_per_part;
    int64 summed_entry = first_step / slabs, first_j = first_step % slabs * DEPTH;
    for (int64 step = 0; step < job.steps_per_part && summed_entry < job.summed.size; step++) {
        const auto summed = job.summed[summed_entry];
        const int depth = min(int64(DEPTH), job.n - first_j);
        const Matrix y_by_column = {job.y.data + kept.of[1] + summed.of[1] +
                                        first_j * job.y.row_stride,
                                    job.y.column_stride, job.y.row_stride};
        SlabReader<T, COLUMNS, DEPTH, THREADS> reader(y_by_column, first_k, job.columns);
        reader.fetch(depth);

        const Share<ROWS, DEPTH, THREADS> share(job.is_condensed ? first_i <= first_j
                                                                 : job.grad.is_row_major());
        UNROLL_FOR (int e = 0; e < share.COUNT; e++) {
            int64 i = first_i + share.row(e), j = first_j + share.column(e);
            Coefficients<T> pair = {0, 1};
            if (i < job.m && j < job.n && (i != j || !job.is_condensed)) {
                if (job.is_condensed)
                    j = condensed_place(job.n, min(i, j), max(i, j)), i = 0;
                const auto offset = [&](Matrix a, int operand) {
                    return kept.of[operand] + summed.of[operand] + i * a.row_stride +
                           j * a.column_stride;
                };
                pair = coefficients<term, T>(job, offset(job.grad, 2), offset(job.dist, 3));
            }
            factors.columns[share.column(e)][share.row(e)] = pair.factor;
            scales.columns[share.column(e)][share.row(e)] = pair.scale;
        }
        reader.put(others);
        __syncthreads();

        T sums[OWN_ROWS][OWN_COLUMNS] = {};
        constexpr int UNROLLED = term == POWER ? 1 : 2;
#pragma unroll UNROLLED
        for (int j = 0; j < depth; j++) {
            const auto factor = factors.template rows_from<OWN_ROWS>(own_i, j);
            const auto scale = scales.template rows_from<OWN_ROWS>(own_i, j);
            const auto y = others.template rows_from<OWN_COLUMNS>(own_k, j);
            for_own([&](int i, int k, bool) {
                sums[i][k] = add_slope<term, T>(sums[i][k], x[i][k] - y.of[k],
                                                {factor.of[i], scale.of[i]}, job.p);
            });
        }
        for_own([&](int i, int k, bool) { totals[i][k] += sums[i][k]; });
        __syncthreads();
        if ((first_j += DEPTH) >= job.n)
            first_j = 0, summed_entry++;
    }

    T *out = (T *)job.out + (part * job.kept.size + entry) * job.m * job.columns;
    for_own([&](int i, int k, bool exists) {
        if (exists)
            out[(first_i + own_i + i) * job.columns + first_k + own_k + k] = totals[i][k];
    });
}

// A thread owns an element of the result, and `kept` includes the columns: a step is one pair.
template <class T, Term term> INLINE void row_pairs_gradient(const GradientJob &job)
{
    const int64 number = thread_in_grid(), part = job.parts > 1 ? number / job.kept.size : 0;
    if (number >= job.parts * job.kept.size)
        return;
    const auto kept = job.kept[number - part * job.kept.size];
    const T x = at<T>(job.x.data, kept.of[0]);
    const int64 end = min((part + 1) * job.steps_per_part, job.summed.size);
    T sum = 0;
    NO_UNROLL_FOR (int64 step = part * job.steps_per_part; step < end; step++) {
        const auto summed = job.summed[step];
        const auto pair =
            coefficients<term, T>(job, kept.of[2] + summed.of[2], kept.of[3] + summed.of[3]);
        sum =
            add_slope<term, T>(sum, x - at<T>(job.y.data, kept.of[1] + summed.of[1]), pair, job.p);
    }
    at<T>(job.out, number * sizeof(T)) = sum;
}

struct PartsJob {
    char *out;
    const char *parts, *weights; // the weights may be null
    int64 are_weights_flags;     // only whether they are 0 matters
    int64 size, part_count, columns;
};

template <class T> INLINE void sum_parts(const PartsJob &job)
{
    const int64 i = thread_in_grid();
    if (i >= job.size)
        return;
    double sum = 0;
    for (int64 part = 0; part < job.part_count; part++)
        sum += at<T>(job.parts, (part * job.size + i) * sizeof(T));
    const T weight = job.weights ? at<T>(job.weights, i % job.columns * sizeof(T)) : 1;
    at<T>(job.out, i * sizeof(T)) = weight == 0 ? 0 : job.are_weights_flags ? sum : sum * weight;
}
