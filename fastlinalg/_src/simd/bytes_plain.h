/* The vocabulary of bytes.h in plain C, with one lane. */
#ifndef FL_SIMD_BYTES_PLAIN_H
#define FL_SIMD_BYTES_PLAIN_H

#define CHUNK_BYTES 8

typedef uint64_t chunk;

FL_INLINE chunk chunk_load(const void *from)
{
    chunk a;
    memcpy(&a, from, sizeof a);
    return a;
}

FL_INLINE void chunk_store(void *to, chunk a) { memcpy(to, &a, sizeof a); }
FL_INLINE chunk chunk_and(chunk a, chunk b) { return a & b; }
FL_INLINE chunk chunk_or(chunk a, chunk b) { return a | b; }
FL_INLINE chunk chunk_splat(uint64_t a) { return a; }
FL_INLINE chunk chunk_add(chunk a, chunk b) { return a + b; }
FL_INLINE chunk chunk_sub(chunk a, chunk b) { return a - b; }
FL_INLINE chunk chunk_negative(chunk a) { return 0 - (a >> 63); }
FL_INLINE chunk chunk_multiply(chunk a, chunk b) { return (a & UINT32_MAX) * (b & UINT32_MAX); }
FL_INLINE chunk chunk_shift_right(chunk a, int bits) { return a >> bits; }
FL_INLINE chunk chunk_compress(chunk a, uint64_t bits) { return bits ? a : 0; }

FL_INLINE uint64_t chunk_zero_bits(chunk a, int size)
{
    uint64_t bits = 0;
    for (int i = 0; i < CHUNK_BYTES / size; i++) {
        uint64_t item = 0;
        memcpy(&item, (const char *)&a + i * size, (size_t)size);
        bits |= (uint64_t)(item == 0) << i;
    }
    return bits;
}

FL_INLINE void store_widened(uint16_t *to, uint64_t bytes, int base)
{
    for (int i = 0; i < 8; i++)
        to[i] = (uint16_t)(base + (uint8_t)(bytes >> 8 * i));
}

#endif
