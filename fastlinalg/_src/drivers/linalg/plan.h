/* How one call of fl_run_systems is laid out, and the steps that its source files share. */
#ifndef FL_LINALG_PLAN_H
#define FL_LINALG_PLAN_H

#include "drivers/linalg/linalg.h"

/* The matrices go through the engine in groups, one per lane. Their right-hand sides follow in
 * chunks of columns, so that scratch memory does not grow with their number. */
typedef struct {
    const fl_systems *systems;
    const fl_engine *engine;
    ptrdiff_t groups, chunks;
    bool reads_in_place;            /* the given factors need no copy */
    fl_block factor, column, chunk; /* shapes and steps, without data */
    struct {
        size_t factor, pivots, panel, probe, column, chunk;
    } offset;
    ptrdiff_t input_share, output_share; /* of a lookahead */
    size_t scratch_bytes;                /* the chunk comes last */
    double factor_cycles, chunk_cycles;
} fl_plan;

/* A group of matrices and their factors. Spare lanes of the last group repeat its last matrix. */
typedef struct {
    const fl_plan *plan;
    ptrdiff_t first; /* the first matrix's index in the batch */
    int count;
    fl_group source;
    double sums[FL_MAX_LANES];
    fl_block factor;
    int32_t *pivots;
    void *panel;
    fl_block probe, column; /* for the condition: a fixed vector, and one to work on */
} fl_factors;

void fl_make_plan(const fl_context *context, const fl_systems *systems, fl_plan *plan);

/* X = A^-1 X, for A transposed and conjugated as asked. */
void fl_substitute(const fl_factors *f, bool transpose, bool conjugate, const fl_block *x);
/* Sets X to columns of the transposed inverse, from `first_col` on. With Cholesky factors, the rows
 * above `first_col` are left zero, since symmetry gives them for less. */
void fl_invert(const fl_factors *f, ptrdiff_t first_col, const fl_block *x);

void fl_fill_probe(const fl_factors *f);
/* Reports the ill-conditioned among the matrices that have no other `info`. */
void fl_check_condition(const fl_factors *f);

void fl_write_determinants(const fl_factors *f);

FL_INLINE fl_view fl_source_view(const fl_factors *f, int lane)
{
    return fl_view_of_memory(f->plan->systems->type, f->source.data[lane], f->source.row_stride,
                             f->source.col_stride);
}

FL_INLINE fl_view fl_block_view(const fl_factors *f, const fl_block *block, int lane)
{
    return fl_view_of_lane(f->plan->systems->type, block, f->plan->engine->lanes, lane);
}

#endif
