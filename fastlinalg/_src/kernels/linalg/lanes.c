/* The lanes engine: textbook scalar algorithms, run on one small matrix per vector lane.
 * No value ever crosses lanes, so a matrix cannot disturb its neighbours. */
#include "kernels/linalg/lanes.h"

/* Moving matrices into and out of vector lanes. */

/* A copy as lines that are rows or columns, whichever lie together in the caller's memory. */
typedef struct {
    ptrdiff_t count, length;
    ptrdiff_t line_stride, element_stride; /* in the group */
    ptrdiff_t line_step, element_step;     /* in the packed matrix */
} lines;

FL_INLINE lines lines_of(const fl_group *g, const fl_packed *b)
{
    const bool by_columns =
        b->cols == 1 || (b->rows > 1 && fl_abs(g->row_stride) < fl_abs(g->col_stride));
    lines l =
        by_columns
            ? (lines){b->cols, b->rows, g->col_stride, g->row_stride, b->col_step, b->row_step}
            : (lines){b->rows, b->cols, g->row_stride, g->col_stride, b->row_step, b->col_step};
    if (l.line_stride == l.length * l.element_stride && l.line_step == l.length * l.element_step) {
        l.length *= l.count;
        l.count = 1;
    }
    return l;
}

/* For strided memory, which has no vectors to transpose. */
FL_INLINE void copy_elements(const fl_group *group, const fl_packed *packed, lines l, bool packs)
{
    for (ptrdiff_t i = 0; i < l.count; i++)
        for (ptrdiff_t j = 0; j < l.length; j++) {
            real *inside = (real *)packed->data + i * l.line_step + j * l.element_step;
            const ptrdiff_t offset = i * l.line_stride + j * l.element_stride;
            FL_UNROLL_FOR (int k = 0; k < NUM_REALS; k++) {
                real *outside = (real *)(group->data[k % VEC_LANES] + offset) + k / VEC_LANES;
                if (packs)
                    inside[k] = *outside;
                else
                    *outside = inside[k];
            }
        }
}

FL_INLINE void write_sums(vec total, double sums[])
{
    real lanes[VEC_LANES];
    vec_store(lanes, total);
    FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
        sums[lane] = lanes[lane];
}

static void sum(const fl_packed *packed, double sums[])
{
    const fl_packed a =
        packed->rows > 1 && packed->row_step == NUM_REALS ? fl_transposed(*packed) : *packed;
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < a.rows; i++) {
        vec line = vec_zero();
        for (ptrdiff_t j = 0; j < a.cols; j++)
            line = vec_add(line, num_abs1(num_read(element(&a, i, j))));
        total = vec_add(total, line);
    }
    write_sums(total, sums);
}

static void load(const fl_group *from, const fl_packed *to, double sums[]);

/* Converts a piece of a line at a time, in one call for all the lanes if they are evenly spaced. */
FL_NOINLINE void convert_and_load(const fl_group *from, const fl_packed *to, lines l, double sums[])
{
    enum { PIECE = 1024 / NUM_REALS };
    real room[PIECE * NUM_REALS];
    const ptrdiff_t spacing = from->data[1 % VEC_LANES] - from->data[0];
    int together = VEC_LANES;
    for (int lane = 0; lane < VEC_LANES; lane++) {
        together = from->data[lane] - from->data[0] == lane * spacing ? together : 1;
        sums[lane] = 0;
    }
    for (ptrdiff_t i = 0; i < l.count; i++)
        for (ptrdiff_t j = 0; j < l.length; j += PIECE) {
            const ptrdiff_t count = fl_min(PIECE, l.length - j), bytes = count * ELEMENT_BYTES;
            const ptrdiff_t offset = i * l.line_stride + j * l.element_stride;
            fl_group piece = {.col_stride = ELEMENT_BYTES};
            for (int lane = 0; lane < VEC_LANES; lane++)
                piece.data[lane] = (char *)room + lane * bytes;
            for (int lane = 0; lane < VEC_LANES; lane += together)
                fl_convert(THIS_ISA,
                           &(fl_matrix){from->data[lane] + offset, spacing, l.element_stride,
                                        from->element},
                           together, count,
                           &(fl_matrix){piece.data[lane], bytes, ELEMENT_BYTES, NUM_ELEMENT});
            double more[VEC_LANES];
            real *line = (real *)to->data + i * l.line_step + j * l.element_step;
            load(&piece, &(fl_packed){line, 1, count, 0, l.element_step}, more);
            for (int lane = 0; lane < VEC_LANES; lane++)
                sums[lane] += more[lane];
        }
}

static void load(const fl_group *from, const fl_packed *to, double sums[])
{
    const lines l = lines_of(from, to);
    if (from->converts) {
        convert_and_load(from, to, l, sums);
        return;
    }
    if (l.element_stride != ELEMENT_BYTES) {
        copy_elements(from, to, l, true);
        sum(to, sums);
        return;
    }
    char *lanes[VEC_LANES];
    memcpy(lanes, from->data, sizeof lanes);
    real *line = to->data;
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < l.count; i++, line += l.line_step)
        total = vec_add(total, load_line(lanes, i * l.line_stride, (size_t)l.length * PARTS, line,
                                         l.element_step));
    write_sums(total, sums);
}

static void store(const fl_packed *from, const fl_group *to)
{
    const lines l = lines_of(to, from);
    if (l.element_stride != ELEMENT_BYTES) {
        copy_elements(to, from, l, false);
        return;
    }
    char *lanes[VEC_LANES];
    memcpy(lanes, to->data, sizeof lanes);
    const real *line = from->data;
    for (ptrdiff_t i = 0; i < l.count; i++, line += l.line_step)
        store_line(line, l.element_step, (size_t)l.length * PARTS, lanes, i * l.line_stride);
}

static void set_identity(const fl_packed *packed, ptrdiff_t first_row)
{
    const fl_packed x = *packed;
    for (ptrdiff_t j = 0; j < x.cols; j++) {
        for (ptrdiff_t i = 0; i < x.rows; i++)
            num_write(element(&x, i, j), num_zero());
        num_write(element(&x, first_row + j, j), num_one());
    }
}

/* Row swaps, by masks. */

enum { SWAPPED_COLUMNS = 8 / PARTS }; /* in one pass */

/* A swap visits some rows, counted from `base`. In the one with index v, it takes the lanes whose
 * key is v. */
typedef struct {
    const int32_t *rows;
    ptrdiff_t count, base;
    vec keys;
} visits;

FL_INLINE void swap_columns(const fl_packed *x, ptrdiff_t k, visits to, ptrdiff_t j, int width)
{
    num held[SWAPPED_COLUMNS];
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        held[c] = num_read(element(x, k, j + c));
    real *base = element(x, to.base, j);
    vec key = vec_zero();
    for (ptrdiff_t v = 0; v < to.count; v++, key = vec_add(key, vec_splat(1))) {
        const mask chosen = vec_eq(key, to.keys);
        real *row = base + to.rows[v] * x->row_step;
        FL_UNROLL_FOR (int c = 0; c < width; c++) {
            const num other = num_read(row + c * x->col_step);
            num_write(row + c * x->col_step, num_select(chosen, held[c], other));
            held[c] = num_select(chosen, other, held[c]);
        }
    }
    FL_UNROLL_FOR (int c = 0; c < width; c++)
        num_write(element(x, k, j + c), held[c]);
}

/* Lane i of v[i]. */
FL_INLINE vec diagonal_of(vec v[VEC_LANES])
{
    FL_UNROLL_FOR (int round = 0; round < 4; round++)
        FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
            if (i % (2 << round) == 1 << round)
                v[i - (1 << round)] = vec_blend(v[i - (1 << round)], v[i], 1 << round);
    return v[0];
}

/* Without masked stores, each lane does better to write its element of row k by itself. */
FL_INLINE void swap_by_elements(const fl_packed *x, ptrdiff_t k, const int32_t pivots[])
{
    real *own = element(x, k, 0), *others[VEC_LANES];
    FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
        others[lane] = element(x, pivots[lane], 0);
    for (ptrdiff_t j = 0; j != x->cols * x->col_step; j += x->col_step)
        FL_UNROLL_FOR (int part = 0; part < NUM_REALS; part += VEC_LANES) {
            vec v[VEC_LANES];
            FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
                v[lane] = vec_load(others[lane] + j + part);
            FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
                memcpy(others[lane] + j + part + lane, own + j + part + lane, sizeof(real));
            vec_store(own + j + part, diagonal_of(v));
        }
}

FL_INLINE void swap_row(const fl_packed *x, ptrdiff_t k, const int32_t pivots[])
{
    static const int32_t successive[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vec rows = vec_load_int32(pivots), top = vec_splat((real)k);
    if (mask_all(vec_eq(rows, top)))
        return;
    if (sizeof(vec) <= 32 && x->rows - 1 - k > VEC_LANES / 2) {
        swap_by_elements(x, k, pivots);
        return;
    }
    /* Every row below, unless each lane's own pivot row makes fewer. */
    visits to = {successive, x->rows - 1 - k, k + 1, vec_sub(rows, vec_splat((real)(k + 1)))};
    if (to.count > VEC_LANES || mask_any(vec_lt(rows, top)))
        to = (visits){pivots, VEC_LANES, 0, lane_numbers()};
    ptrdiff_t j = 0;
    for (; j + SWAPPED_COLUMNS <= x->cols; j += SWAPPED_COLUMNS)
        swap_columns(x, k, to, j, SWAPPED_COLUMNS);
    FL_UNROLL_FOR (int shift = 2; shift >= 0; shift--)
        if (1 << shift < SWAPPED_COLUMNS && x->cols & 1 << shift) {
            swap_columns(x, k, to, j, 1 << shift);
            j += 1 << shift;
        }
}

void swap_in_lanes(const fl_packed *x, ptrdiff_t k, const int32_t pivots[])
{
    swap_row(&(fl_packed){x->data, x->rows, x->cols, x->row_step, NUM_REALS}, k, pivots);
}

static void swap_rows(const fl_packed *packed, const int32_t *pivots, bool backwards)
{
    const fl_packed x = *packed;
    for (ptrdiff_t step = 0; step < x.rows; step++) {
        const ptrdiff_t k = backwards ? x.rows - 1 - step : step;
        swap_row(&x, k, pivots + k * VEC_LANES);
    }
}

/* Products and substitution, in a tile of registers. Each element's terms are taken in order, so
 * the tile's shape changes no bit. */

enum { LANES_ROWS = VEC_REGISTERS / 8 / PARTS, COLUMN_ROWS = 4 / PARTS };
enum { MOST_ROWS = LANES_ROWS > COLUMN_ROWS ? LANES_ROWS : COLUMN_ROWS };

FL_INLINE void update_tile(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t col,
                           ptrdiff_t depth, int rows, int cols, bool comparison)
{
    const ptrdiff_t down = t->matrix.row_step, right = t->matrix.col_step;
    const real *factors = element(&t->matrix, first, 0), *known = element(x, 0, col);
    num tile[MOST_ROWS][LANES_PANEL];
    FL_UNROLL_FOR (int i = 0; i < rows; i++)
        FL_UNROLL_FOR (int c = 0; c < cols; c++)
            tile[i][c] = num_read(element(x, first + i, col + c));

    for (ptrdiff_t k = depth == SUBSTITUTE ? first : depth; k > 0; k--) {
        num factor[MOST_ROWS];
        FL_UNROLL_FOR (int i = 0; i < rows; i++)
            factor[i] = num_read(factors + i * down);
        FL_UNROLL_FOR (int c = 0; c < cols; c++) {
            const num value = num_read(known + c * x->col_step);
            FL_UNROLL_FOR (int i = 0; i < rows; i++)
                tile[i][c] = subtract_term(t, comparison, factor[i], value, tile[i][c]);
        }
        factors += right;
        known += x->row_step;
    }

    if (depth == SUBSTITUTE)
        FL_UNROLL_FOR (int k = 0; k < rows; k++) {
            if (!t->unit_diagonal) {
                const num pivot = num_read(factors + k * (down + right));
                if (cols == 1) {
                    tile[k][0] = num_divide(tile[k][0], on_diagonal(t, comparison, pivot));
                } else {
                    const shared_divisor d =
                        num_shared_divisor(num_conjugate_if(t->conjugate, pivot));
                    FL_UNROLL_FOR (int c = 0; c < cols; c++)
                        tile[k][c] = num_divide_shared(tile[k][c], d);
                }
            }
            FL_UNROLL_FOR (int i = k + 1; i < rows; i++) {
                const num factor = num_read(factors + i * down + k * right);
                FL_UNROLL_FOR (int c = 0; c < cols; c++)
                    tile[i][c] = subtract_term(t, comparison, factor, tile[k][c], tile[i][c]);
            }
        }

    FL_UNROLL_FOR (int i = 0; i < rows; i++)
        FL_UNROLL_FOR (int c = 0; c < cols; c++)
            num_write(element(x, first + i, col + c), tile[i][c]);
}

FL_INLINE void update_strip(fl_triangle t, fl_packed x, ptrdiff_t first, ptrdiff_t end,
                            ptrdiff_t col, ptrdiff_t depth, int cols, bool comparison)
{
    /* The odd rows come first, where a substitution is the shortest. */
    const int rows = cols == 1 ? COLUMN_ROWS : LANES_ROWS;
    fl_fetch_steps(t.ahead, (ptrdiff_t)((size_t)(end - first) % (size_t)rows) * cols);
    for (; (size_t)(end - first) % (size_t)rows; first++)
        update_tile(&t, &x, first, col, depth, 1, cols, comparison);
    for (; first < end; first += rows) {
        fl_fetch_steps(t.ahead, rows * cols);
        update_tile(&t, &x, first, col, depth, rows, cols, comparison);
    }
}

FL_NOINLINE void update_panel(const fl_triangle *t, const fl_packed *x, ptrdiff_t first,
                              ptrdiff_t end, ptrdiff_t col, ptrdiff_t depth)
{
    update_strip(*t, *x, first, end, col, depth, LANES_PANEL, false);
}

FL_NOINLINE void update_column(const fl_triangle *t, const fl_packed *x, ptrdiff_t first,
                               ptrdiff_t end, ptrdiff_t col, ptrdiff_t depth)
{
    update_strip(*t, *x, first, end, col, depth, 1, false);
}

void update_in_lanes(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t end,
                     ptrdiff_t col, ptrdiff_t col_end, ptrdiff_t depth)
{
    for (; col + LANES_PANEL <= col_end; col += LANES_PANEL)
        update_panel(t, x, first, end, col, depth);
    for (; col < col_end; col++)
        update_column(t, x, first, end, col, depth);
}

FL_NOINLINE void solve_columns(const fl_triangle *triangle, const fl_packed *packed,
                               bool x_is_lower)
{
    fl_triangle t = *triangle;
    fl_packed x = *packed;
    make_lower(&t, &x);
    if (!x_is_lower) {
        update_in_lanes(&t, &x, 0, x.rows, 0, x.cols, SUBSTITUTE);
        return;
    }
    for (ptrdiff_t j = 0; j < x.cols; j += LANES_PANEL) {
        t.matrix.data = element(&triangle->matrix, j, j);
        x.data = element(packed, j, j);
        update_in_lanes(&t, &x, 0, x.rows - j, 0, fl_min(LANES_PANEL, x.cols - j), SUBSTITUTE);
    }
}

static void solve(const fl_triangle *triangle, const fl_packed *packed, bool x_is_lower)
{
    if (packed->cols > 1) {
        solve_columns(triangle, packed, x_is_lower);
        return;
    }
    fl_triangle t = *triangle;
    fl_packed x = *packed;
    make_lower(&t, &x);
    if (t.comparison)
        update_strip(t, x, 0, x.rows, 0, SUBSTITUTE, 1, true);
    else
        update_strip(t, x, 0, x.rows, 0, SUBSTITUTE, 1, false);
}

const fl_engine TYPED(fl_lanes) = {
    .lanes = VEC_LANES,
    .padding = 1,
    .strip_width = 48,
    .sum = sum,
    .load = load,
    .store = store,
    .set_identity = set_identity,
    .swap_rows = swap_rows,
    .solve = solve,
};
