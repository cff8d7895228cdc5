/* The vector vocabulary over bytes and integers, for the instruction set being compiled.
 *
 * Each header defines
 *
 *   chunk                     CHUNK_BYTES bytes
 *   chunk_load, chunk_store   no alignment is needed
 *   chunk_and, _or            on the bits
 *   chunk_splat, _add, _sub   on lanes of 64 bits
 *   chunk_negative            all ones in the lanes whose top bit is set
 *   chunk_multiply            the 64-bit products of the lanes' low halves, unsigned
 *   chunk_zero_bits(a, size)  bit i tells whether item i, of 1, 2, 4 or 8 bytes, is all zeros
 *   chunk_shift_right(a, n)   on lanes of 64 bits, unsigned
 *   chunk_compress(a, bits)   moves the lanes whose bit is set to the front, in order
 *   store_widened(to, bytes, base)    base plus each of eight bytes, the least significant first
 */
#ifndef FL_SIMD_BYTES_H
#define FL_SIMD_BYTES_H

#include <string.h>

#include "runtime/cpu.h"

#if defined(FL_TARGET_AVX512)
#include "simd/bytes_avx512.h"
#elif defined(FL_TARGET_AVX2)
#include "simd/bytes_avx2.h"
#elif defined(FL_PLAIN_C)
#include "simd/bytes_plain.h"
#elif defined(__SSE2__) || defined(_M_X64)
#include "simd/bytes_sse2.h"
#elif defined(__aarch64__) || defined(_M_ARM64)
#include "simd/bytes_neon.h"
#else
#include "simd/bytes_plain.h"
#endif

#define CHUNK_LANES (CHUNK_BYTES / 8)

FL_INLINE bool chunk_any_negative(chunk a)
{
    uint64_t lanes[CHUNK_LANES], any = 0;
    chunk_store(lanes, a);
    for (int i = 0; i < CHUNK_LANES; i++)
        any |= lanes[i];
    return any >> 63;
}

FL_INLINE int count_bits(uint64_t word)
{
#if defined(FL_TARGET_AVX2) || defined(FL_TARGET_AVX512)
    return (int)_mm_popcnt_u64(word);
#else
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return (int)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
#endif
}

/* The position of the lowest set bit; unspecified for 0. */
FL_INLINE int lowest_bit(uint64_t word)
{
#if defined(FL_TARGET_AVX2) || defined(FL_TARGET_AVX512)
    return (int)_tzcnt_u64(word);
#elif defined(__GNUC__) && !defined(FL_PLAIN_C)
    return __builtin_ctzll(word | (uint64_t)1 << 63);
#else
    return count_bits(~word & (word - 1));
#endif
}

#endif
