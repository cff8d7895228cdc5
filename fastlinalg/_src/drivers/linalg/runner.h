/* What the source files of the batch runner share. */
#ifndef FL_LINALG_RUNNER_H
#define FL_LINALG_RUNNER_H

#include "drivers/linalg/linalg.h"

/* The matrices go through the kernel in groups, one per lane. Their right-hand sides follow in
 * chunks of columns, so that scratch memory does not grow with their number. */
typedef struct {
    fl_linalg_call *call;
    fl_work shapes;    /* a group's work, without data */
    fl_packed chunk;   /* likewise */
    const fl_stack *x; /* the solution, or NULL */
    /* Where `a` stays in the caller's memory: as given factors, or as the output that it becomes.
     */
    const fl_stack *in_place;
    ptrdiff_t groups, chunks;
    ptrdiff_t repeats; /* the successive matrices of the solution that belong to each of `a` */
    /* Lanes that all hold the one matrix take a chunk each, of this many in all. Otherwise 0. */
    ptrdiff_t lane_chunks;
    ptrdiff_t real_size, element_bytes;
    const fl_stack *fetched[FL_FETCHED_RUNS]; /* by a lookahead, and the bytes of each for a step */
    ptrdiff_t shares[FL_FETCHED_RUNS];
    size_t group_bytes, chunk_bytes;
    double factor_cycles, chunk_cycles;
    double shared_cycles; /* the part of factor_cycles that a team can share */
} fl_linalg_plan;

/* Who works on a group: a team, or one thread of a loop over the groups. */
typedef struct {
    fl_context *team;
    fl_worker *worker;
    fl_status status;
} fl_executor;

/* Runs a loop that needs no scratch, unless an earlier one has failed. */
FL_INLINE void fl_execute(fl_executor *by, const fl_loop *loop)
{
    if (by->status != FL_OK)
        return;
    if (by->team) {
        /* A call can run hundreds of loops, and must learn how the first ones fared. */
        by->team->thresholds = fl_thresholds_at(by->team->backoff, fl_seconds());
        by->status = fl_parallel_for(by->team, loop);
    } else {
        loop->task(loop->job, 0, loop->items, by->worker);
    }
}

/* A group's work, and the runner's own part of it. */
typedef struct {
    fl_work work;
    const fl_linalg_plan *plan;
    fl_executor executor;
    ptrdiff_t first; /* the first matrix's index in the batch */
    int count;       /* of the lanes in use */
    bool is_solvable;
    void *strips;
    double *part_sums; /* of a matrix that is loaded in parts */
} fl_group_job;

/* Whether the work is all in the solves, which then take the steps of the lookahead. */
FL_INLINE bool fl_only_substitutes(const fl_operation *op)
{
    return op->is_factored && op->solve && !op->reflects;
}

FL_INLINE ptrdiff_t fl_steps_of_a_column(const fl_linalg_call *call)
{
    return call->a.rows * (call->operation->reads == FL_UPPER_TRIANGLE ? 1 : 2);
}

/* The lines of a matrix that a thread loads at a time, when a team does. */
enum { FL_PART_LINES = 64 };

fl_status fl_plan_layout(fl_linalg_call *call, fl_linalg_plan *plan);
/* Starts a job with its arrays in `scratch`, unless that is NULL. Returns the bytes they take. */
size_t fl_place_arrays(const fl_linalg_plan *plan, char *scratch, fl_group_job *job);

/* Copies the source to the strips, and returns the number of its part sums. */
ptrdiff_t fl_load_strips(fl_group_job *job);
/* Writes `a`, or only its diagonal if nothing stores it or solves with it. */
void fl_factor_strips(fl_group_job *job);

/* Records what is not 0 in the info of `count` matrices from `first` on. */
void fl_report_info(fl_linalg_call *call, ptrdiff_t first, int count, const int32_t info[],
                    const double rcond[]);

/* FL_UPPER, FL_LOWER or FL_GENERAL, for each of these matrices of the stack. */
void fl_find_triangles(const fl_stack *a, char *const matrices[], int count, uint8_t found[]);

fl_status fl_run_unrolled(fl_context *context, fl_linalg_call *call);
fl_status fl_run_direct(fl_context *context, fl_linalg_call *call);

/* Fills the lower triangles of square matrices from the upper ones. */
fl_status fl_mirror_upper(fl_context *context, const fl_stack *a, bool conjugate);

#endif
