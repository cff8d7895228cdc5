/* The operations that SSE2, AVX2 and AVX-512 spell alike but for a prefix.
 * The including header defines vec, ivec, MM(name), and the casts as_ints and as_reals. */
#ifndef FL_SIMD_X86_H
#define FL_SIMD_X86_H

#define MM_REAL(name) BY_TYPE(MM(name##_ps), MM(name##_pd))
#define MM_INT(name) BY_TYPE(MM(name##_epi32), MM(name##_epi64))

FL_INLINE vec vec_splat(real a) { return MM_REAL(set1)(a); }
FL_INLINE vec vec_load(const real *from) { return MM_REAL(loadu)(from); }
FL_INLINE void vec_store(real *to, vec a) { MM_REAL(storeu)(to, a); }

FL_INLINE vec vec_add(vec a, vec b) { return MM_REAL(add)(a, b); }
FL_INLINE vec vec_sub(vec a, vec b) { return MM_REAL(sub)(a, b); }
FL_INLINE vec vec_mul(vec a, vec b) { return MM_REAL(mul)(a, b); }
FL_INLINE vec vec_div(vec a, vec b) { return MM_REAL(div)(a, b); }
FL_INLINE vec vec_sqrt(vec a) { return MM_REAL(sqrt)(a); }
FL_INLINE vec vec_min(vec a, vec b) { return MM_REAL(min)(a, b); }
FL_INLINE vec vec_max(vec a, vec b) { return MM_REAL(max)(a, b); }
FL_INLINE vec vec_abs(vec a) { return MM_REAL(andnot)(vec_splat((real)-0.0), a); }

FL_INLINE vec vec_and(vec a, vec b) { return MM_REAL (and)(a, b); }
FL_INLINE vec vec_or(vec a, vec b) { return MM_REAL(or)(a, b); }
FL_INLINE vec vec_xor(vec a, vec b) { return MM_REAL(xor)(a, b); }

FL_INLINE vec vec_int_add(vec a, vec b) { return as_reals(MM_INT(add)(as_ints(a), as_ints(b))); }
FL_INLINE vec vec_int_sub(vec a, vec b) { return as_reals(MM_INT(sub)(as_ints(a), as_ints(b))); }
FL_INLINE vec vec_shift_left(vec a, int n) { return as_reals(MM_INT(slli)(as_ints(a), n)); }
FL_INLINE vec vec_shift_right(vec a, int n) { return as_reals(MM_INT(srli)(as_ints(a), n)); }

#endif
