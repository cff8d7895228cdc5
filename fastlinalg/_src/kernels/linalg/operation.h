/* What an operation tells the batch runner about itself, and what the runner gives its kernels.
 *
 * The runner packs a group of matrices, calls one kernel, stores the outputs and reports the info.
 * If the operation solves, it then passes the right-hand sides through `solve` in chunks. */
#ifndef FL_LINALG_OPERATION_H
#define FL_LINALG_OPERATION_H

#include "kernels/linalg/engine.h"

enum { FL_MAX_INPUTS = 2, FL_MAX_OUTPUTS = 4, FL_MAX_ROUTINES = 6 };
enum { FL_DIRECT_OPERANDS = 3, FL_GATHERED_COLUMNS = 4 };

/* The ways to run an operation, from the smallest matrices to the largest. */
typedef enum {
    FL_LANES,   /* a matrix in each vector lane */
    FL_SCALAR,  /* a matrix per thread, by the same kernel built with one lane */
    FL_BLOCKED, /* a matrix per thread, with vectors along its rows */
    FL_STRIPS,  /* a matrix that the threads factor together */
    FL_LAPACK,  /* one matrix after another, on LAPACK's threads */
    FL_REGIMES
} fl_regime;

/* How an input or output is held while the kernel runs. It has the shape of the caller's array. */
typedef enum {
    FL_MATRIX,  /* packed numbers of the working type; by rows, or for LAPACK by columns */
    FL_FACTORS, /* an output that is `a`, as the kernel leaves it */
    FL_PLACED,  /* an output matrix that the kernel points to, wherever it has made it */
    FL_PIVOTS,  /* integers in `pivots` */
    FL_ITEMS,   /* an output vector or scalar of any type, with item k at [k * lanes + lane] */
} fl_operand_kind;

/* What is read of `a`. */
typedef enum {
    FL_WHOLE,
    FL_UPPER_TRIANGLE,
    FL_SYMMETRIC_UPPER,
    FL_HERMITIAN_UPPER,
    /* The bands are packed as for LAPACK's gbtrf: by columns, under `below` rows for fill-in. */
    FL_BAND,         /* of a square matrix */
    FL_BAND_STORAGE, /* given with a diagonal in each row, as a[above + i - j, j] */
} fl_read_part;

typedef enum { FL_NO_STRIPS, FL_STRIPS_LU, FL_STRIPS_CHOLESKY } fl_strips_method;

/* A matrix's info is 0, one of these, or positive if it failed: the number from 1 of the pivot. */
enum { FL_NOT_FINITE = -1, FL_ILL_CONDITIONED = -2, FL_NOT_CONVERGED = -3 };

/* Which system to solve with the factors. */
typedef struct {
    bool transpose, conjugate;
    bool comparison;  /* of each factor, as in fl_triangle; never asked of LAPACK */
    bool is_identity; /* X holds its columns from `first_row` on, and the system is transposed */
    ptrdiff_t first_row;
    fl_lookahead *ahead; /* as in fl_triangle */
} fl_system;

typedef struct {
    bool transpose, conjugate, unit_diagonal;
    bool check_pivots;      /* of given factors, for zeros */
    ptrdiff_t below, above; /* the diagonals of a band */
    double parameters[4];   /* whatever else an operation takes, such as a cutoff */
} fl_options;

/* An integer of LAPACK's, whose size depends on how SciPy was built. */
typedef union {
    int32_t narrow;
    int64_t wide;
} fl_int;

typedef void fl_routine(void);

typedef struct {
    bool has_wide_integers;
    fl_routine *routines[FL_MAX_ROUTINES]; /* those that the operation names, in its order */
} fl_lapack;

/* A group of matrices. Spare lanes of the last group repeat its last matrix. */
typedef struct {
    const struct fl_operation *operation;
    const fl_options *options;
    const fl_engine *engine;
    const fl_lapack *lapack; /* NULL in the other regimes */
    fl_regime regime;

    fl_packed a, inputs[FL_MAX_INPUTS], outputs[FL_MAX_OUTPUTS];
    fl_element output_types[FL_MAX_OUTPUTS];
    int32_t *pivots; /* with room for LAPACK's integers */
    void *workspace;
    ptrdiff_t workspace_bytes;
    int32_t info[FL_MAX_LANES];
    fl_lookahead ahead;

    /* What `a` was: its place, the diagonals that are read, and its sums as in fl_engine. */
    fl_group source;
    ptrdiff_t lowest, highest;
    double sums[FL_MAX_LANES];
    fl_packed vectors; /* two columns, for `finish` and the condition number */
} fl_work;

typedef void fl_linalg_kernel(fl_work *w);

/* Evenly spaced matrices A, B and C of the working type, which are not packed. The columns of C are
 * adjacent. So are those of B, unless they fit one vector and are at most FL_GATHERED_COLUMNS. */
typedef struct {
    ptrdiff_t count;
    fl_packed first[FL_DIRECT_OPERANDS];
    ptrdiff_t steps[FL_DIRECT_OPERANDS]; /* to the next matrix */
    /* The memory that the following call will need, and its bytes for each matrix. */
    const char *next[FL_DIRECT_OPERANDS];
    ptrdiff_t bytes[FL_DIRECT_OPERANDS];
} fl_direct_work;

enum { FL_MAX_FUSED = 4, FL_MAX_UNROLLED = 8, FL_UNROLLED_BLOCK = 128 };

/* Matrices in the caller's memory. The last is repeated up to a whole number of lanes. */
typedef struct {
    char *data[FL_UNROLLED_BLOCK];
    ptrdiff_t row_stride, col_stride;
    fl_element element;
    bool converts; /* as in fl_group */
} fl_block_operand;

/* A block of real matrices with 2 to FL_MAX_UNROLLED rows, and at most as many right-hand sides. */
typedef struct {
    int count, order, columns;
    bool transpose, unit_diagonal, check_pivots; /* as in fl_options */
    fl_block_operand a, b, outputs[2];           /* a solution is the first of those */
    bool inverts, check, check_unread, check_b, check_condition;
    /* Whether to stop before the first round with a triangle, and lower `count` to those solved. */
    bool stops_at_triangle;

    bool any_info, b_not_finite;
    int32_t info[FL_UNROLLED_BLOCK]; /* 0 to begin with */
    double rcond[FL_UNROLLED_BLOCK];
} fl_unrolled_work;

typedef void fl_unrolled_kernel(fl_unrolled_work *w);
/* For matrices without gaps, of the working type and up to order FL_MAX_FUSED, and for an inverse
 * or one right-hand side of a system that is not transposed. It reports no info, but lists the
 * matrices that it leaves to the unrolled kernel, and returns their number. */
typedef int fl_fused_kernel(fl_unrolled_work *w, ptrdiff_t declined[FL_UNROLLED_BLOCK]);

/* Whatever an operation does not need is left out. */
typedef struct fl_operation {
    fl_read_part reads;
    fl_operand_kind inputs[FL_MAX_INPUTS];   /* those after `a` */
    fl_operand_kind outputs[FL_MAX_OUTPUTS]; /* those before the solution */
    bool is_factored;                        /* `a` is only read, so it may need no packing */
    bool takes_columns;   /* the kernels for lanes and LAPACK take `a` in any order */
    bool takes_transpose; /* which gives the same results */
    bool iterates;        /* by rotations, whose latency only lanes can hide */
    bool reflects; /* whole columns; so X lies by padded ones, each with a spare row of `a` */

    /* These two see the shapes, but no data. */
    double (*multiply_adds)(const fl_work *w);
    ptrdiff_t (*workspace)(const fl_work *w); /* in bytes */

    fl_linalg_kernel *lanes, *blocked, *lapack;
    fl_unrolled_kernel *unrolled;            /* does all for the smallest real matrices in lanes */
    fl_fused_kernel *fused;                  /* tries the very smallest first */
    void (*direct)(const fl_direct_work *w); /* for a product, in the place of all those */
    fl_strips_method strips;
    /* Of LAPACK or BLAS, without the type's letter, or as "real/complex" if the names differ. */
    const char *routines[FL_MAX_ROUTINES];
    fl_linalg_kernel *finish; /* follows the kernel of any regime */
    /* X = A^-1 X. Several threads may call it at once, but for LAPACK, whose X lies by columns. */
    void (*solve)(const fl_work *w, fl_system system, const fl_packed *x);
} fl_operation;

/* Returns a bit for each lane whose matrix is ill-conditioned, and sets `rcond` for those.
 * `inverse_sums` is NULL, or the sums of the inverses as in fl_engine. */
typedef unsigned fl_condition_check(const fl_work *w, const double inverse_sums[], double rcond[]);

#endif
