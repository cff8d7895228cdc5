/* The operations of bytes.h that SSE2, AVX2 and AVX-512 spell alike but for their width.
 * The including header defines chunk, MM_LANES(name) and MM_WHOLE(name). */
#ifndef FL_SIMD_BYTES_X86_H
#define FL_SIMD_BYTES_X86_H

FL_INLINE chunk chunk_load(const void *from) { return MM_WHOLE(loadu)((const chunk *)from); }
FL_INLINE void chunk_store(void *to, chunk a) { MM_WHOLE(storeu)((chunk *)to, a); }
FL_INLINE chunk chunk_and(chunk a, chunk b) { return MM_WHOLE (and)(a, b); }
FL_INLINE chunk chunk_or(chunk a, chunk b) { return MM_WHOLE(or)(a, b); }
FL_INLINE chunk chunk_add(chunk a, chunk b) { return MM_LANES(add_epi64)(a, b); }
FL_INLINE chunk chunk_sub(chunk a, chunk b) { return MM_LANES(sub_epi64)(a, b); }
FL_INLINE chunk chunk_multiply(chunk a, chunk b) { return MM_LANES(mul_epu32)(a, b); }

FL_INLINE chunk chunk_shift_right(chunk a, int bits)
{
    return MM_LANES(srl_epi64)(a, _mm_cvtsi32_si128(bits));
}

FL_INLINE void store_widened(uint16_t *to, uint64_t bytes, int base)
{
    const __m128i wide = _mm_unpacklo_epi8(_mm_cvtsi64_si128((int64_t)bytes), _mm_setzero_si128());
    _mm_storeu_si128((__m128i *)to, _mm_add_epi16(wide, _mm_set1_epi16((short)base)));
}

#endif
