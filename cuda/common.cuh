// What every kernel uses. Sizes are 64-bit, and strides and offsets count bytes.
//
// A kernel is a function template of one argument, its job. Every field of a job takes 8 bytes, so
// the host packs it without padding. Nothing is fused unless it says fma: see _catalog.py.
#pragma once

#define INLINE __device__ __forceinline__
#define UNROLL_FOR _Pragma("unroll") for
#define NO_UNROLL_FOR _Pragma("unroll 1") for

template <class Job> __device__ Job job_of(void (&)(const Job &));

// Makes an entry point of one instance of a kernel.
#define ENTRY_POINT(name, threads, ...)                                                            \
    extern "C" __global__ void __launch_bounds__(threads, 1)                                       \
        name(const __grid_constant__ decltype(job_of(__VA_ARGS__)) job)                            \
    {                                                                                              \
        static_assert(threads == THREADS, "the host and the kernel disagree");                     \
        __VA_ARGS__(job);                                                                          \
    }

using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using uint128 = ulonglong2;

constexpr int WARP = 32;
[[maybe_unused]] constexpr unsigned ALL_LANES = ~0u;
constexpr int MAX_AXES = 32;

template <class T> INLINE T &at(const char *base, int64 offset = 0)
{
    return *reinterpret_cast<T *>(const_cast<char *>(base) + offset);
}

template <class To, class From> INLINE To bits_as(From value)
{
    static_assert(sizeof(To) == sizeof(From));
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// Adjacent values, which move at once.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Adjacent {
    T of[N];
};

INLINE int lane_index() { return threadIdx.x % WARP; }
INLINE int warp_index() { return threadIdx.x / WARP; }
INLINE int64 thread_in_grid() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
INLINE int64 ceil_divide(int64 a, int64 b) { return (a + b - 1) / b; }

// Removes and returns the lowest digit of a block's number, in a base of `count`.
INLINE unsigned next_digit(unsigned &number, int64 count)
{
    const unsigned digit = number % unsigned(count);
    number /= unsigned(count);
    return digit;
}

// Division by a constant, as a multiplication.
struct Divisor {
    int64 length;
    uint64 reciprocal; // 0 for a length of 1
    int64 shift;

    // Removes and returns the lowest digit of a number, in a base of `length`.
    INLINE int64 next_digit(int64 &number) const
    {
        const int64 rest = reciprocal ? __umul64hi(number, reciprocal) >> shift : number;
        const int64 digit = number - rest * length;
        number = rest;
        return digit;
    }
};

template <int N> struct Offsets {
    int64 of[N];
};

// The elements of a shape, and their places in N arrays. The innermost axis comes first.
template <int N> struct Walk {
    struct Axis : Divisor {
        int64 stride[N];
    };

    int64 size, axis_count;
    Axis axes[MAX_AXES];

    INLINE Offsets<N> operator[](int64 number) const
    {
        Offsets<N> offsets = {};
        const int last = int(axis_count) - 1;
        NO_UNROLL_FOR (int a = 0; a < last; a++) {
            const int64 coordinate = axes[a].next_digit(number);
            UNROLL_FOR (int i = 0; i < N; i++)
                offsets.of[i] += coordinate * axes[a].stride[i];
        }
        UNROLL_FOR (int i = 0; i < N; i++)
            offsets.of[i] += number * axes[last].stride[i];
        return offsets;
    }
};

struct Matrix {
    char *data;
    int64 row_stride, column_stride;

    INLINE Matrix operator+(int64 offset) const
    {
        return {data + offset, row_stride, column_stride};
    }

    template <class T> INLINE T &item(int64 i, int64 j) const
    {
        return at<T>(data, i * row_stride + j * column_stride);
    }

    // Whether neighbouring threads should take neighbouring columns, rather than rows.
    INLINE bool is_row_major() const { return llabs(column_stride) <= llabs(row_stride); }
};

// Combines the values of each group of `width` adjacent lanes, and gives the result to all of them.
// The whole warp must call it.
template <class T, class Join> INLINE T across_lanes(T value, int width, Join join)
{
    for (int step = width / 2; step > 0; step /= 2)
        value = join(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

template <class T> INLINE T lane_sum(T value, int width = WARP)
{
    return across_lanes(value, width, [](T a, T b) { return a + b; });
}

// Unlike fmax, this keeps a NaN.
template <class T> INLINE T larger(T a, T b) { return b > a || b != b ? b : a; }

template <class T> INLINE T lane_max(T value, int width = WARP)
{
    return across_lanes(value, width, [](T a, T b) { return larger(a, b); });
}
