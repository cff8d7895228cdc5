/* The vocabulary of bytes.h on AVX2. */
#ifndef FL_SIMD_BYTES_AVX2_H
#define FL_SIMD_BYTES_AVX2_H

#include <immintrin.h>

#define CHUNK_BYTES 32
#define MM_LANES(name) _mm256_##name
#define MM_WHOLE(name) _mm256_##name##_si256

typedef __m256i chunk;

#include "simd/bytes_x86.h"

FL_INLINE chunk chunk_splat(uint64_t a) { return _mm256_set1_epi64x((int64_t)a); }
FL_INLINE chunk chunk_negative(chunk a) { return _mm256_cmpgt_epi64(_mm256_setzero_si256(), a); }

FL_INLINE chunk chunk_compress(chunk a, uint64_t bits)
{
    /* Each digit names a half of a lane to take, the least significant first. */
    static const int32_t orders[16] = {0x0,    0x10,     0x32,     0x3210,    0x54,   0x5410,
                                       0x5432, 0x543210, 0x76,     0x7610,    0x7632, 0x763210,
                                       0x7654, 0x765410, 0x765432, 0x76543210};
    const chunk shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_permutevar8x32_epi32(a,
                                       _mm256_srlv_epi32(_mm256_set1_epi32(orders[bits]), shifts));
}

FL_INLINE uint64_t chunk_zero_bits(chunk a, int size)
{
    const chunk zero = _mm256_setzero_si256(), halves = _mm256_cmpeq_epi16(a, zero);
    switch (size) {
    case 1: return (unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, zero));
    case 2:
        return (unsigned)_mm_movemask_epi8(
            _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    case 4: return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a, zero)));
    default: return (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(a, zero)));
    }
}

#endif
