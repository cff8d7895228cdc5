// Gathers and scatters: one loop over the selection, whose axes the host has ordered by their
// strides.
#include "numbers.cuh"

constexpr int THREADS = 256;

enum Mode { RAISE, WRAP, CLIP };

// An array of indices into one axis.
struct Indices {
    const char *data;
    int64 is_wide, is_unsigned; // 64 bits rather than 32
    int64 length, stride;       // of the axis

    INLINE int64 load(int64 offset) const
    {
        return is_wide ? at<int64>(data, offset) : at<int32>(data, offset);
    }

    // The result is negative for an index out of range.
    INLINE int64 position(int64 index, int64 mode) const
    {
        if (uint64(index) < uint64(length))
            return index;
        const bool is_negative = index < 0 && !is_unsigned;
        if (mode == RAISE)
            return is_negative ? index + length : -1;
        if (mode == CLIP)
            return is_negative ? 0 : length - 1;
        const int64 rest = uint64(is_negative ? ~index : index) % uint64(length);
        return is_negative ? length - 1 - rest : rest;
    }
};

struct CheckJob {
    uint64 *has_failed;
    Indices indices;
    Walk<1> walk;
};

INLINE void check_indices(const CheckJob &job)
{
    if (const int64 i = thread_in_grid(); i < job.walk.size)
        if (job.indices.position(job.indices.load(job.walk[i].of[0]), RAISE) < 0)
            __stwb(job.has_failed, 1ull);
}

// SLOTS is the most index arrays that an instance takes.
template <int SLOTS> struct TransferJob {
    char *array;
    char *values; // the result of a gather; null for a scatter of `scalar`
    uint64 scalar[2];
    double alpha;
    uint64 *has_failed; // by a check that ran before, or by this gather
    int64 is_checked, mode, index_count;
    Indices indices[SLOTS];
    Walk<2 + SLOTS> walk; // array, values, indices
};

template <int SLOTS> constexpr int PER_THREAD = SLOTS > 3 ? 1 : 4;

// Reads with read(place in the array, place in the values), and passes what it returns on to write.
// A thread issues all its loads of a kind before it waits for any of them.
template <class Item, int SLOTS, class Read, class Write>
INLINE void transfer(const TransferJob<SLOTS> &job, Read read, Write write)
{
    constexpr int COUNT = PER_THREAD<SLOTS>;
    const int64 first = int64(blockIdx.x) * THREADS * COUNT + threadIdx.x;
    const bool has_failed = job.is_checked && *job.has_failed;
    bool is_live[COUNT];
    char *places[COUNT], *values[COUNT];
    int64 indices[COUNT][SLOTS] = {};
    UNROLL_FOR (int e = 0; e < COUNT; e++) {
        is_live[e] = first + e * THREADS < job.walk.size;
        const auto offsets = job.walk[first + e * THREADS];
        places[e] = job.array + offsets.of[0];
        values[e] = job.values + offsets.of[1];
        UNROLL_FOR (int k = 0; k < SLOTS; k++)
            if (is_live[e] && k < job.index_count)
                indices[e][k] = job.indices[k].load(offsets.of[2 + k]);
    }
    if (has_failed)
        return;

    Item items[COUNT] = {};
    UNROLL_FOR (int e = 0; e < COUNT; e++) {
        UNROLL_FOR (int k = 0; k < SLOTS; k++)
            if (is_live[e] && k < job.index_count) {
                const int64 position = job.indices[k].position(indices[e][k], job.mode);
                places[e] += position * job.indices[k].stride;
                if (position < 0)
                    __stwb(job.has_failed, 1ull), is_live[e] = false;
            }
        if (is_live[e])
            items[e] = read(places[e], values[e]);
    }
    UNROLL_FOR (int e = 0; e < COUNT; e++)
        if (is_live[e])
            write(places[e], values[e], items[e]);
}

template <class Item, int SLOTS> INLINE void gather(const TransferJob<SLOTS> &job)
{
    transfer<Item>(
        job, [](char *place, char *) { return at<Item>(place); },
        [](char *, char *value, Item item) { at<Item>(value) = item; });
}

template <class Item, int SLOTS, class Update>
INLINE void scatter(const TransferJob<SLOTS> &job, Update update)
{
    const uint128 scalar_bytes = {job.scalar[0], job.scalar[1]};
    Item scalar;
    memcpy(&scalar, &scalar_bytes, sizeof scalar);
    transfer<Item>(
        job, [&](char *, char *value) { return job.values ? at<Item>(value) : scalar; },
        [&](char *place, char *, Item item) { update(&at<Item>(place), item); });
}

// Of several stores to one place, any may win.
template <class Item, int SLOTS> INLINE void store(const TransferJob<SLOTS> &job)
{
    scatter<Item>(job, [](Item *place, Item item) { __stwb(place, item); });
}

// Replaces a Word by update(word), atomically.
template <class Word, class Update> INLINE void update_word(Word *place, Update update)
{
    for (Word seen = 0;;) {
        const Word found = atomicCAS(place, seen, Word(update(seen)));
        if (found == seen || Word(update(found)) == found)
            return;
        seen = found;
    }
}

template <class T> INLINE void add_to(T *place, T value) { atomicAdd(place, value); }

// The hardware's sum of floats flushes subnormals, which cannot matter beside a value this large.
INLINE bool is_safe_to_flush(float value) { return !(fabsf(value) < 0x1p-100f); }

INLINE void add_to(float *place, float value)
{
    const uint32 bits = bits_as<uint32>(value), negative_zero = 1u << 31;
    if (is_safe_to_flush(value))
        atomicAdd(place, value);
    else if (bits == 0) // common, and changes only this
        atomicCAS((uint32 *)place, negative_zero, 0u);
    else if (bits != negative_zero)
        update_word((uint32 *)place,
                    [=](uint32 old) { return bits_as<uint32>(bits_as<float>(old) + value); });
}

INLINE void add_to(float4 *place, float4 value)
{
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if (is_safe_to_flush(value.x) && is_safe_to_flush(value.y) && is_safe_to_flush(value.z) &&
        is_safe_to_flush(value.w)) {
        atomicAdd(place, value);
        return;
    }
#endif
    add_to(&place->x, value.x), add_to(&place->y, value.y);
    add_to(&place->z, value.z), add_to(&place->w, value.w);
}

INLINE void add_to(Half *place, Half value)
{
    update_word(&place->bits, [=](uint16 bits) {
        return Half::nearest(Half{bits}.value() + value.value()).bits;
    });
}

INLINE void add_to(uint16 *place, uint16 value)
{
    update_word(place, [=](uint16 old) { return old + value; });
}

INLINE void add_to(uint8 *place, uint8 value)
{
    const int byte = uint64(place) % 4, shift = 8 * byte;
    const uint32 own = 0xffu << shift;
    update_word((uint32 *)(place - byte), [=](uint32 word) {
        return (word & ~own) | ((word + (uint32(value) << shift)) & own);
    });
}

struct Flag {
    uint8 byte;
};

INLINE void add_to(Flag *place, Flag value)
{
    if (value.byte)
        __stwb(&place->byte, uint8(1));
}

template <class T> INLINE T scaled(T value, double) { return value; }
INLINE float scaled(float value, double alpha) { return value * float(alpha); }
INLINE double scaled(double value, double alpha) { return value * alpha; }
INLINE float4 scaled(float4 v, double alpha)
{
    return {scaled(v.x, alpha), scaled(v.y, alpha), scaled(v.z, alpha), scaled(v.w, alpha)};
}

template <class T, int SLOTS> INLINE void add(const TransferJob<SLOTS> &job)
{
    scatter<T>(job, [&](T *place, T value) { add_to(place, scaled(value, job.alpha)); });
}
