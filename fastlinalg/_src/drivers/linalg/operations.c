/* The table of operations, and the choice of the fastest regime for a call.
 *
 * The choice never depends on the number of threads. The crossovers of the lanes were measured on
 * two Ice Lake cores, as were those of the bands, the iterations and QR, but with AVX2 on a Zen 3.
 * The others are from two Zen 4 cores, mostly with AVX-512. */
#include <math.h>

#include "drivers/linalg/linalg.h"

/* The largest order that each regime takes; of a band, that is the number of its diagonals. LAPACK
 * takes the rest. */
typedef struct {
    double lanes, lanes_with_many_columns; /* as multiples of LANES_ORDER */
    double avx2_lanes, avx2_lanes_with_many_columns;
    double scalar;
    double blocked, blocked_in_a_batch; /* of one real matrix, and with one for every thread */
    double strips;
} crossovers;

/* clang-format off */
#define OPERATIONS(X)                                                                              \
    /*                    lanes       with AVX2   scalar  blocked     strips */                    \
    X(lu_factor,          1.5, 1.3,   2.0, 1.3,   0,      200, 700,   2048)                        \
    X(solve_general,      2.1, 1.3,   2.5, 1.2,   0,      200, 700,   2048)                        \
    X(det,                1.8, 1.3,   2.1, 1.3,   0,      200, 700,   2048)                        \
    X(slogdet,            1.8, 1.3,   2.1, 1.3,   0,      200, 700,   2048)                        \
    X(cholesky,           1.4, 0.9,   2.3, 0.9,   0,      300, 900,   2048)                        \
    X(solve_positive,     1.8, 0.9,   2.7, 1.25,  0,      300, 900,   2048)                        \
    X(lu_solve,           2.1, 0.65,  2.1, 0.5,   0,      2048, 2048, 0)                           \
    X(cho_solve,          2.1, 0.65,  2.5, 0.9,   0,      2048, 2048, 0)                           \
    X(solve_triangular,   2.1, 0.65,  2.1, 0.9,   0,      2048, 2048, 0)                           \
    X(check_finite,       0.5, 0.5,   0.5, 0.5,   0,      2048, 2048, 0)                           \
    X(solve_symmetric,    0,   0,     0,   0,     0,      0, 0,       0)                           \
    X(solve_hermitian,    0,   0,     0,   0,     0,      0, 0,       0)                           \
    X(solve_band,         3.0, 3.0,   3.0, 3.0,   11,     0, 0,       0)                           \
    X(solve_banded,       3.0, 3.0,   3.0, 3.0,   11,     0, 0,       0)
/* These have no scalar build. */
#define VECTOR_OPERATIONS(X)                                                                       \
    X(eigvalsh,           3.5, 0,     5.5, 0,     0,      200, 500,   0)                           \
    X(eigh,               3.0, 0,     4.0, 0,     0,      128, 350,   0)                           \
    X(pinvh,              3.0, 0,     4.0, 0,     0,      128, 350,   0)                           \
    X(svdvals,            3.5, 0,     5.5, 0,     0,      200, 500,   0)                           \
    X(svd,                3.0, 0,     4.0, 0,     0,      128, 400,   0)                           \
    X(full_svd,           3.0, 0,     4.0, 0,     0,      128, 400,   0)                           \
    X(pinv,               3.0, 0,     4.0, 0,     0,      128, 400,   0)                           \
    X(polar,              3.0, 0,     4.0, 0,     0,      128, 400,   0)                           \
    X(qr,                 1.3, 0,     1.9, 0,     0,      400, 500,   0)                           \
    X(lstsq,              4.0, 0,     4.0, 0,     0,      400, 400,   0)                           \
    X(matmul,             0,   0,     0,   0,     0,      0, 0,       0)
/* clang-format on */

/* By the number of lanes, when all of them are in use. */
static const double LANES_ORDER[FL_MAX_LANES + 1] = {
    [1] = 6, [2] = 15, [4] = 23, [8] = 31, [16] = 44};
static const double COMPLEX_SHARE = 0.65;    /* of the orders for the blocked regime and strips */
static const double COMPLEX_LU_SHARE = 0.75; /* of those for lanes */
static const double AVX2_SHARE = 0.85;       /* of those for a batch that iterates */
/* With AVX2 the blocked engine's complex tile is a single vector wide, so lanes last longer. */
static const double AVX2_COMPLEX_GAIN = 1.35;
enum {
    MAX_LANES_ORDER = 64,      /* of a dense matrix: a group then fits a small second cache */
    MANY_COLUMNS = 8,          /* with which the blocked engine can fill its vectors too */
    MEMORY_BOUND_COLUMNS = 16, /* with which LAPACK's substitution gains nothing */
    THIN_SIDE = 100,           /* too few strips or steps for a team */
    FULL_BATCH = 7,
    PADDING = 16,
    MAX_LANES_BYTES = 4 << 20,   /* of a group of long bands, or of one that iterates */
    MAX_BLOCKED_BYTES = 8 << 20, /* of a matrix that iterates, of which each thread has one */
};
/* Of a matrix that is reflected. */
enum {
    CACHED_BYTES = 400 << 10, /* of a group, for each multiple of LANES_ORDER */
    /* The sums of longer columns would lose too much for the rank of least squares. */
    MAX_LANES_ROWS = 256,
    MAX_BLOCKED_VECTORS = 128 * 128,
    MAX_SHARED_VECTORS = 8,
    MAX_BLOCKED_WORK = 1 << 27, /* in multiply-adds, for which Ctrl-C must wait */
};

/* Something that every build of the kernels exports. */
typedef struct {
    const void *vector[FL_ISA_COUNT], *scalar;
} builds;

#define DECLARE_BUILDS(type, name)                                                                 \
    FL_DECLARE_VARIANTS(type, name);                                                               \
    extern type const name##_scalar
#define DECLARE(type, name)                                                                        \
    DECLARE_BUILDS(type, name##_real_f32);                                                         \
    DECLARE_BUILDS(type, name##_real_f64);                                                         \
    DECLARE_BUILDS(type, name##_complex_f32);                                                      \
    DECLARE_BUILDS(type, name##_complex_f64)
#define BUILDS(name) {FL_VARIANTS(name), &name##_scalar}
#define VECTOR_BUILDS(name) {FL_VARIANTS(name), NULL}
#define EACH_TYPE_OF(builds, name)                                                                 \
    {builds(name##_real_f32), builds(name##_real_f64), builds(name##_complex_f32),                 \
     builds(name##_complex_f64)}
#define EACH_TYPE(name) EACH_TYPE_OF(BUILDS, name)

#define DECLARE_OPERATION(name, ...) DECLARE(fl_operation, fl_##name);
#define ROW(name, ...) {#name, EACH_TYPE(fl_##name), {__VA_ARGS__}},
#define VECTOR_ROW(name, ...) {#name, EACH_TYPE_OF(VECTOR_BUILDS, fl_##name), {__VA_ARGS__}},

OPERATIONS(DECLARE_OPERATION)
VECTOR_OPERATIONS(DECLARE_OPERATION)
DECLARE(fl_engine, fl_lanes);
DECLARE(fl_engine, fl_blocked);
DECLARE(fl_condition_check *, fl_check_condition);

static const builds lanes_engines[FL_LAPACK_TYPES] = EACH_TYPE(fl_lanes);
static const builds blocked_engines[FL_LAPACK_TYPES] = EACH_TYPE(fl_blocked);
static const builds triangular_solves[FL_LAPACK_TYPES] = EACH_TYPE(fl_solve_triangular);
static const builds condition_checks[FL_LAPACK_TYPES] = EACH_TYPE(fl_check_condition);
static const struct {
    const char *name;
    builds descriptors[FL_LAPACK_TYPES];
    crossovers most;
} table[] = {OPERATIONS(ROW) VECTOR_OPERATIONS(VECTOR_ROW)};

const char *fl_operation_name(int index)
{
    return index < (int)(sizeof table / sizeof *table) ? table[index].name : NULL;
}

/* The scratch that a group of `lanes` matrices takes, roughly. */
static double scratch_bytes(const fl_linalg_call *call, fl_regime regime, int lanes)
{
    fl_work w = {call->operation, &call->options, .regime = regime};
    w.a.rows = call->a.rows, w.a.cols = call->a.cols;
    double elements = (double)w.a.rows * (double)w.a.cols;
    for (int k = 0; k < call->output_count; k++) {
        w.outputs[k].rows = call->outputs[k].rows, w.outputs[k].cols = call->outputs[k].cols;
        if (call->operation->outputs[k] == FL_MATRIX)
            elements +=
                (double)call->outputs[k].rows *
                (double)fl_round_up(call->outputs[k].cols, regime == FL_LANES ? 1 : PADDING / 2);
    }
    const double bytes = elements * (double)(lanes * fl_element_size(call->type));
    return bytes > MAX_BLOCKED_BYTES ? bytes : bytes + (double)call->operation->workspace(&w);
}

/* A rotation waits on the one before as long for a group as for one matrix. So lanes win even when
 * few are in use, until the matrices outgrow the cache. */
static fl_regime fastest_to_iterate(const fl_linalg_call *call, const crossovers *most, int lanes)
{
    const double count = (double)fl_view_size(&call->a.batch);
    const double order = (double)fl_min(call->a.rows, call->a.cols);
    const double share = fl_is_complex(call->type) ? COMPLEX_SHARE : 1;
    if (order <= fmin(LANES_ORDER[lanes] * most->lanes * share, 4 * count) &&
        scratch_bytes(call, FL_LANES, lanes) <= MAX_LANES_BYTES)
        return FL_LANES;
    const double width = lanes * (double)fl_element_size(fl_part_of(call->type)) / 64;
    const double in_a_batch = most->blocked_in_a_batch * (width == 0.5 ? AVX2_SHARE : width);
    return order <= fmin(most->blocked * sqrt(count * width), in_a_batch) &&
                   scratch_bytes(call, FL_BLOCKED, 1) <= MAX_BLOCKED_BYTES
               ? FL_BLOCKED
               : FL_LAPACK;
}

/* A long column fills vectors by itself, so the longer it is, the more lanes must be in use. */
static fl_regime fastest_to_reflect(const fl_linalg_call *call, const crossovers *most, int lanes)
{
    const ptrdiff_t count = fl_view_size(&call->a.batch);
    const double rows = (double)call->a.rows, cols = (double)call->a.cols;
    const double q_cols = call->output_count > 1 ? (double)call->outputs[1].rows : 0;
    const double elements = rows * fmax(cols, q_cols);
    const double in_use = (double)count / fmax((double)fl_round_up(count, lanes), 1.5 * lanes);
    const bool has_many_columns =
        call->columns > 0 && call->columns * call->x.count >= MANY_COLUMNS * count;
    if (count == 1 && has_many_columns && rows <= MAX_SHARED_VECTORS * lanes &&
        cols <= LANES_ORDER[lanes] / 2)
        return FL_LANES; /* which divide the columns */
    if (rows * (1 - in_use) <= LANES_ORDER[lanes] * most->lanes * in_use &&
        rows <= MAX_LANES_ROWS && (in_use > 0.6 || !has_many_columns) &&
        elements * (double)(lanes * fl_element_size(call->type)) <= most->lanes * CACHED_BYTES &&
        scratch_bytes(call, FL_LANES, lanes) <= MAX_LANES_BYTES)
        return FL_LANES;

    const double vector = lanes * (double)fl_element_size(fl_part_of(call->type)) / 64;
    const double share = (fl_is_complex(call->type) ? COMPLEX_SHARE : 1) * sqrt(vector);
    const double order = fmin(rows, cols);
    return order <= (count > 1 ? most->blocked_in_a_batch : most->blocked) * share &&
                   rows <= MAX_BLOCKED_VECTORS * lanes &&
                   elements * (order + PADDING) <= MAX_BLOCKED_WORK * share * share &&
                   (count <= 2 || scratch_bytes(call, FL_BLOCKED, 1) <= MAX_BLOCKED_BYTES)
               ? FL_BLOCKED
               : FL_LAPACK;
}

static fl_regime fastest(const fl_linalg_call *call, const crossovers *most, int lanes)
{
    const fl_operation *op = call->operation;
    if (op->reflects)
        return fastest_to_reflect(call, most, lanes);
    if (op->iterates)
        return fastest_to_iterate(call, most, lanes);
    const ptrdiff_t count = fl_view_size(&call->a.batch);
    const double rows = (double)call->a.rows, cols = (double)call->a.cols;
    const double in_use = (double)count / (double)fl_round_up(fl_max(count, 1), lanes);
    const double advantage = call->columns < MANY_COLUMNS ? most->lanes
                             : in_use < 0.7               ? 0
                                                          : most->lanes_with_many_columns;
    const double full_order = LANES_ORDER[lanes] * advantage;
    if (fl_reads_band(op)) {
        const double diagonals = (double)(call->options.below + call->options.above + 1);
        const double bytes = cols * diagonals * (double)(lanes * fl_element_size(call->type));
        if (diagonals <= full_order * pow(in_use, 0.75) && count > 2 && bytes <= MAX_LANES_BYTES)
            return FL_LANES;
        return diagonals <= most->scalar ? FL_SCALAR : FL_LAPACK;
    }
    const bool pivots_complex = op->strips == FL_STRIPS_LU && fl_is_complex(call->type);
    double lanes_order =
        fmin(full_order * in_use * (pivots_complex ? COMPLEX_LU_SHARE : 1), MAX_LANES_ORDER);
    if (op->unrolled && rows == cols && call->columns < MANY_COLUMNS)
        lanes_order = fmax(lanes_order, FL_MAX_UNROLLED); /* which win with a single lane in use */
    if (fmax(rows, cols) <= fmax(lanes_order, most->scalar))
        return fmax(rows, cols) <= lanes_order ? FL_LANES : FL_SCALAR;
    if (op->is_factored)
        return rows <= most->blocked || call->columns <= MEMORY_BOUND_COLUMNS ? FL_BLOCKED
                                                                              : FL_LAPACK;

    const double order = sqrt(fmax(rows, PADDING) * fmax(cols, PADDING)) /
                         (fl_is_complex(call->type) ? COMPLEX_SHARE : 1);
    const bool is_thin = fmin(rows, cols) <= THIN_SIDE;
    if (order <= most->blocked_in_a_batch &&
        (is_thin || order <= most->blocked * sqrt((double)count)))
        return FL_BLOCKED;
    const bool is_wide =
        cols > 2 * rows; /* OpenBLAS is slow at these, and crashes on 8 x 600,000 */
    return op->strips && (is_wide || (order <= most->strips && !is_thin)) ? FL_STRIPS : FL_LAPACK;
}

static crossovers crossovers_of(const fl_linalg_call *call, int index, fl_isa isa)
{
    crossovers most = table[index].most;
    if (isa != FL_AVX2)
        return most;
    const fl_operation *op = call->operation;
    const bool is_complex = fl_is_complex(call->type);
    const bool has_complex_share = is_complex && (op->iterates || op->strips == FL_STRIPS_LU);
    /* A group that is not full gains less from the lanes than its share would suggest. */
    if (fl_view_size(&call->a.batch) >= FULL_BATCH)
        most.lanes = most.avx2_lanes * (has_complex_share && !op->reflects ? AVX2_COMPLEX_GAIN : 1);
    most.lanes_with_many_columns =
        most.avx2_lanes_with_many_columns * (is_complex ? AVX2_COMPLEX_GAIN : 1);
    return most;
}

void fl_choose_kernels(const fl_context *context, fl_linalg_call *call, int index, unsigned allowed)
{
    const builds *descriptor = &table[index].descriptors[call->type];
    const fl_operation *op = call->operation = descriptor->vector[context->isa];
    const fl_engine *lanes = lanes_engines[call->type].vector[context->isa];
    const unsigned possible = (unsigned)(op->lanes != NULL) << FL_LANES |
                              (unsigned)(table[index].most.scalar > 0) << FL_SCALAR |
                              (unsigned)(op->blocked || op->direct) << FL_BLOCKED |
                              (unsigned)(op->strips != FL_NO_STRIPS) << FL_STRIPS |
                              (unsigned)(op->lapack != NULL) << FL_LAPACK;
    const unsigned usable = possible & allowed && call->a.rows > 0 ? possible & allowed : possible;
    /* The first usable regime from the fastest on, or else the last one. */
    const crossovers most = crossovers_of(call, index, context->isa);
    int regime = (int)fastest(call, &most, lanes->lanes);
    while (!(usable >> regime & 1))
        regime += usable >> regime ? 1 : -1;

    call->regime = (fl_regime)regime;
    call->finds_triangles = false;
    call->for_triangles = triangular_solves[call->type].vector[context->isa];
    call->engine = regime == FL_LANES ? lanes : blocked_engines[call->type].vector[context->isa];
    if (regime == FL_SCALAR) {
        call->operation = descriptor->scalar;
        call->engine = lanes_engines[call->type].scalar;
    }
    const builds *checks = &condition_checks[call->type];
    call->condition_check =
        *(fl_condition_check *const *)(regime == FL_LANES ? checks->vector[context->isa]
                                                          : checks->scalar);
}
