/* What every C file of the library shares. */
#ifndef FL_COMMON_H
#define FL_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_MSC_VER) && !defined(__clang__)
#define FL_INLINE static __forceinline
#define FL_NOINLINE static __declspec(noinline)
#define FL_UNROLL_FOR for
#define FL_PREFETCH(address) ((void)(address))
#define FL_PREFETCH_FAR(address) ((void)(address))
#else
#define FL_INLINE static inline __attribute__((always_inline))
#define FL_NOINLINE static __attribute__((noinline))
/* Without this, GCC keeps an array of vectors in memory rather than in registers. */
#ifdef __clang__
#define FL_UNROLL_FOR _Pragma("unroll") for
#else
#define FL_UNROLL_FOR _Pragma("GCC unroll 32") for
#endif
#define FL_PREFETCH(address) __builtin_prefetch(address)
#define FL_PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2) /* to the second level */
#endif

#define FL_CACHE_LINE 64
#define FL_MAX_AXES 64 /* NumPy's limit */

typedef enum { FL_OK, FL_INTERRUPTED, FL_NO_MEMORY } fl_status;

FL_INLINE ptrdiff_t fl_abs(ptrdiff_t a) { return a < 0 ? -a : a; }
FL_INLINE ptrdiff_t fl_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
FL_INLINE ptrdiff_t fl_max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
FL_INLINE ptrdiff_t fl_ceil_div(ptrdiff_t a, ptrdiff_t b) { return (a + b - 1) / b; }
FL_INLINE ptrdiff_t fl_round_up(ptrdiff_t a, ptrdiff_t b) { return fl_ceil_div(a, b) * b; }

#endif
