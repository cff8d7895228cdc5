/* What each action does to one item. Callers pass a constant action and size, so that inlining
 * leaves one load, operation and store, in a form that compilers vectorise. */
#ifndef FL_INDEXING_ITEMS_H
#define FL_INDEXING_ITEMS_H

#include <string.h>

#include "kernels/indexing/kernels.h"

/* Unaligned access by type: load_u8, store_u8, and so on. */
#define DEFINE_ACCESS(name, type)                                                                  \
    FL_INLINE type load_##name(const void *from)                                                   \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    FL_INLINE void store_##name(void *to, type value) { memcpy(to, &value, sizeof value); }

DEFINE_ACCESS(u8, uint8_t)
DEFINE_ACCESS(u16, uint16_t)
DEFINE_ACCESS(u32, uint32_t)
DEFINE_ACCESS(u64, uint64_t)
DEFINE_ACCESS(f32, float)
DEFINE_ACCESS(f64, double)

FL_INLINE float float_from_bits(uint32_t bits) { return load_f32(&bits); }
FL_INLINE uint32_t bits_of_float(float value) { return load_u32(&value); }

/* A conditional on floats would be a branch, since their operations may trap. */
FL_INLINE uint32_t choose(bool condition, uint32_t a, uint32_t b)
{
    return b ^ ((a ^ b) & (0 - (uint32_t)condition));
}

enum {
    HALF_SHIFT = 23 - 10,           /* between the two fractions */
    HALF_REBIAS = (127 - 15) << 23, /* between the two exponents */
    HALF_INFINITY = 0x7c00,
    HALF_MIN_NORMAL = 0x0400,
    HALF_SIGN = 0x8000,
};

FL_INLINE float half_to_float(uint16_t half)
{
    const int32_t magnitude = half & ~HALF_SIGN;
    const uint32_t normal = ((uint32_t)magnitude << HALF_SHIFT) + HALF_REBIAS +
                            choose(magnitude >= HALF_INFINITY, HALF_REBIAS, 0);
    const uint32_t subnormal = bits_of_float((float)magnitude * 0x1p-24f);
    return float_from_bits(choose(magnitude < HALF_MIN_NORMAL, subnormal, normal) |
                           (uint32_t)(half & HALF_SIGN) << 16);
}

/* Rounds the sum of two halves to the nearest half, ties to even. */
FL_INLINE uint16_t sum_to_half(float sum)
{
    const uint32_t bits = bits_of_float(sum);
    const int32_t magnitude = (int32_t)(bits & INT32_MAX);
    const int32_t odd = magnitude >> HALF_SHIFT & 1;
    const int32_t rounded =
        (magnitude - HALF_REBIAS + (1 << (HALF_SHIFT - 1)) - 1 + odd) >> HALF_SHIFT;
    /* The last place of 0.5 is worth 2^-24, as that of a subnormal half is. */
    const uint32_t subnormal = bits_of_float(float_from_bits((uint32_t)magnitude) + 0.5f);
    const uint32_t nan = (uint32_t)magnitude >> HALF_SHIFT & ~(uint32_t)HALF_SIGN;
    uint32_t half = (uint32_t)(rounded < HALF_INFINITY ? rounded : HALF_INFINITY);
    half = choose(rounded < HALF_MIN_NORMAL, subnormal, half);
    half = choose(magnitude > 0x7f800000, nan, half);
    return (uint16_t)(half | (bits >> 16 & HALF_SIGN));
}

FL_INLINE void add_integer(char *to, const char *from, int size)
{
    switch (size) {
    case 1: store_u8(to, (uint8_t)(load_u8(to) + load_u8(from))); break;
    case 2: store_u16(to, (uint16_t)(load_u16(to) + load_u16(from))); break;
    case 4: store_u32(to, load_u32(to) + load_u32(from)); break;
    default: store_u64(to, load_u64(to) + load_u64(from));
    }
}

FL_INLINE void add_time(char *to, const char *from)
{
    const uint64_t a = load_u64(to), b = load_u64(from), not_a_time = (uint64_t)1 << 63;
    store_u64(to, (a == not_a_time) | (b == not_a_time) ? not_a_time : a + b);
}

FL_INLINE void add_real(char *to, const char *from, int size)
{
    if (size == 2)
        store_u16(to, sum_to_half(half_to_float(load_u16(to)) + half_to_float(load_u16(from))));
    else if (size == 4)
        store_f32(to, load_f32(to) + load_f32(from));
    else
        store_f64(to, load_f64(to) + load_f64(from));
}

/* Rounds twice, as adding an array of the products would. */
FL_INLINE void add_scaled_real(char *to, const char *from, int size, double scale)
{
    if (size == 4)
        store_f32(to, load_f32(to) + load_f32(from) * (float)scale);
    else
        store_f64(to, load_f64(to) + load_f64(from) * scale);
}

FL_INLINE void apply_to_item(fl_action action, int size, char *restrict to,
                             const char *restrict from, double scale)
{
    switch (action) {
    case FL_ADD_BOOL: *to = (*to | *from) != 0; break;
    case FL_ADD_INTEGER: add_integer(to, from, size); break;
    case FL_ADD_TIME: add_time(to, from); break;
    case FL_ADD_REAL: add_real(to, from, size); break;
    case FL_ADD_SCALED_REAL: add_scaled_real(to, from, size, scale); break;
    case FL_ADD_COMPLEX:
        add_real(to, from, size / 2);
        add_real(to + size / 2, from + size / 2, size / 2);
        break;
    default: memcpy(to, from, (size_t)size);
    }
}

#endif
