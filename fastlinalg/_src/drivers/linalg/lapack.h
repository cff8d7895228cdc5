/* The steps of an engine that LAPACK takes over for large matrices. */
#ifndef FL_LINALG_LAPACK_H
#define FL_LINALG_LAPACK_H

#include "drivers/linalg/scalar.h"

typedef void fl_getrf(int *m, int *n, void *a, int *lda, int *pivots, int *info);
typedef void fl_potrf(char *uplo, int *n, void *a, int *lda, int *info);
typedef void fl_trsm(char *side, char *uplo, char *trans, char *diag, int *m, int *n, void *alpha,
                     void *a, int *lda, void *b, int *ldb);

/* The routines for one type. */
typedef struct {
    fl_type type;
    fl_getrf *getrf;
    fl_potrf *potrf;
    fl_trsm *trsm;
} fl_lapack;

/* As in fl_engine, but LU needs a block stored by columns, and X must be stored by rows. */
unsigned fl_lapack_lu(const fl_lapack *lapack, const fl_block *a, int32_t *pivots);
unsigned fl_lapack_cholesky(const fl_lapack *lapack, const fl_block *a);
void fl_lapack_solve(const fl_lapack *lapack, const fl_triangle *t, const fl_block *x);

#endif
