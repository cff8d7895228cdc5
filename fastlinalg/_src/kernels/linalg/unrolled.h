/* The unrolled kernels, for the descriptors. Only real types have them, and only in vectors. */
#ifndef FL_LINALG_UNROLLED_H
#define FL_LINALG_UNROLLED_H

#include "kernels/linalg/number.h"
#include "kernels/linalg/operation.h"

#define UNROLLED_KERNEL(name) TYPED(fl_unrolled_##name)
#define FUSED_KERNEL(name) TYPED(fl_fused_##name)

#if FL_PARTS == 1 && VEC_LANES > 1
#define UNROLLED(name) .unrolled = UNROLLED_KERNEL(name)
#define FUSED(name) .fused = FUSED_KERNEL(name)
#else
#define UNROLLED(name) .unrolled = NULL
#define FUSED(name) .fused = NULL
#endif

fl_unrolled_kernel UNROLLED_KERNEL(lu_factor), UNROLLED_KERNEL(solve_general);
fl_unrolled_kernel UNROLLED_KERNEL(det), UNROLLED_KERNEL(slogdet);
fl_unrolled_kernel UNROLLED_KERNEL(cholesky), UNROLLED_KERNEL(solve_positive);
fl_unrolled_kernel UNROLLED_KERNEL(cho_solve), UNROLLED_KERNEL(solve_triangular);
fl_fused_kernel FUSED_KERNEL(solve_general), FUSED_KERNEL(det);

#endif
