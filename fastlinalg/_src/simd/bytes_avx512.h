/* The vocabulary of bytes.h on AVX-512 F and BW. */
#ifndef FL_SIMD_BYTES_AVX512_H
#define FL_SIMD_BYTES_AVX512_H

#include <immintrin.h>

#define CHUNK_BYTES 64
#define MM_LANES(name) _mm512_##name
#define MM_WHOLE(name) _mm512_##name##_si512

typedef __m512i chunk;

#include "simd/bytes_x86.h"

FL_INLINE chunk chunk_splat(uint64_t a) { return _mm512_set1_epi64((int64_t)a); }
FL_INLINE chunk chunk_negative(chunk a) { return _mm512_srai_epi64(a, 63); }

FL_INLINE chunk chunk_compress(chunk a, uint64_t bits)
{
    return _mm512_mask_compress_epi64(a, (__mmask8)bits, a);
}

FL_INLINE uint64_t chunk_zero_bits(chunk a, int size)
{
    const chunk zero = _mm512_setzero_si512();
    switch (size) {
    case 1: return _mm512_cmpeq_epi8_mask(a, zero);
    case 2: return _mm512_cmpeq_epi16_mask(a, zero);
    case 4: return _mm512_cmpeq_epi32_mask(a, zero);
    default: return _mm512_cmpeq_epi64_mask(a, zero);
    }
}

#endif
