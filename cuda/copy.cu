// Copies and casts between arrays of any layout.
#include "numbers.cuh"

constexpr int THREADS = 256;

struct CopyJob {
    char *to;
    const char *from;
    Walk<2> walk; // to, from
};

template <class Item> INLINE void copy(const CopyJob &job)
{
    if (const int64 i = thread_in_grid(); i < job.walk.size) {
        const auto offsets = job.walk[i];
        at<Item>(job.to, offsets.of[0]) = at<Item>(job.from, offsets.of[1]);
    }
}

struct ConvertJob {
    Dtype to_type, from_type;
    int64 is_scaled;
    Number factor;
    CopyJob arrays;
};

INLINE Number product(Number a, Number b, Dtype type)
{
    const int64 integer = uint64(a.integer) * uint64(b.integer);
    if (type.kind != 'c')
        return {a.real * b.real, 0, integer};
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real, integer};
}

INLINE void convert(const ConvertJob &job)
{
    if (const int64 i = thread_in_grid(); i < job.arrays.walk.size) {
        const auto offsets = job.arrays.walk[i];
        Number number = job.from_type.load(job.arrays.from + offsets.of[1]);
        if (job.is_scaled)
            number = product(number, job.factor, job.from_type);
        job.to_type.store(job.arrays.to + offsets.of[0], number, job.from_type);
    }
}
