/* AVX-512 in terms of AVX2, for testing its kernels on a CPU that lacks it.
 * -Dsimd=emulated-avx512 includes this before every AVX-512 source. It needs SIMDe 0.8. */
#pragma GCC system_header

#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Like the instructions, these touch no memory in the lanes that are masked off. */
#define EMULATE_MASKED_MOVES(suffix, vector, lane)                                                 \
    static inline vector emulated_load_##suffix(unsigned long long mask, const void *from)         \
    {                                                                                              \
        vector v = {0};                                                                            \
        for (size_t at = 0; mask; at += sizeof(lane), mask >>= 1)                                  \
            if (mask & 1)                                                                          \
                memcpy((char *)&v + at, (const char *)from + at, sizeof(lane));                    \
        return v;                                                                                  \
    }                                                                                              \
    static inline void emulated_store_##suffix(void *to, unsigned long long mask, vector v)        \
    {                                                                                              \
        for (size_t at = 0; mask; at += sizeof(lane), mask >>= 1)                                  \
            if (mask & 1)                                                                          \
                memcpy((char *)to + at, (const char *)&v + at, sizeof(lane));                      \
    }

EMULATE_MASKED_MOVES(ps, simde__m512, float)
EMULATE_MASKED_MOVES(pd, simde__m512d, double)

#undef _mm512_maskz_loadu_ps
#undef _mm512_maskz_loadu_pd
#undef _mm512_mask_storeu_ps
#undef _mm512_mask_storeu_pd
#define _mm512_maskz_loadu_ps emulated_load_ps
#define _mm512_maskz_loadu_pd emulated_load_pd
#define _mm512_mask_storeu_ps emulated_store_ps
#define _mm512_mask_storeu_pd emulated_store_pd
