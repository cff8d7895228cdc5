/* The vocabulary of bytes.h on SSE2. */
#ifndef FL_SIMD_BYTES_SSE2_H
#define FL_SIMD_BYTES_SSE2_H

#include <emmintrin.h>

#define CHUNK_BYTES 16
#define MM_LANES(name) _mm_##name
#define MM_WHOLE(name) _mm_##name##_si128

typedef __m128i chunk;

#include "simd/bytes_x86.h"

FL_INLINE chunk chunk_splat(uint64_t a) { return _mm_set1_epi64x((int64_t)a); }
FL_INLINE chunk chunk_negative(chunk a) { return _mm_shuffle_epi32(_mm_srai_epi32(a, 31), 0xf5); }

FL_INLINE chunk chunk_compress(chunk a, uint64_t bits)
{
    const chunk drops_first = _mm_cvtsi64_si128((int64_t)(bits & 1) - 1);
    return _mm_xor_si128(a, chunk_and(drops_first, _mm_xor_si128(a, _mm_unpackhi_epi64(a, a))));
}

FL_INLINE uint64_t chunk_zero_bits(chunk a, int size)
{
    const chunk zero = _mm_setzero_si128(), words = _mm_cmpeq_epi32(a, zero);
    switch (size) {
    case 1: return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(a, zero));
    case 2: return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(_mm_cmpeq_epi16(a, zero), zero));
    case 4: return (unsigned)_mm_movemask_ps(_mm_castsi128_ps(words));
    default:
        return (unsigned)_mm_movemask_pd(
            _mm_castsi128_pd(chunk_and(words, _mm_slli_epi64(words, 32))));
    }
}

#endif
