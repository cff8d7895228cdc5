/* Products and substitution in a tile of registers, as in a micro-kernel of BLIS. */
#include "kernels/linalg/tile.h"

/* Of a tile that is a vector short of the full width, and can have as many sums this way. */
enum { TALL_ROWS = VEC_REGISTERS == 16 && PARTS == 1 ? 6 : TILE_ROWS };

FL_INLINE num coefficient(const fl_triangle *t, const real *at)
{
    return num_conjugate_if(t->conjugate, num_splat(at));
}

typedef struct {
    const real *known;
    real *x;
    ptrdiff_t step;       /* between the rows of both */
    bool is_streamed;     /* T and X are strips, whose next rows are not in the cache */
    prefetch_runs *ahead; /* or NULL */
} operands;

FL_INLINE void update_tile(const fl_triangle *t, operands o, ptrdiff_t first, ptrdiff_t depth,
                           int rows, int vecs)
{
    const ptrdiff_t down = t->matrix.row_step, right = t->matrix.col_step, x_step = o.step;
    const real *factors = element(&t->matrix, first, 0), *known = o.known;
    real *target = o.x + first * x_step;
    const real *next_factors = factors + rows * x_step, *next_target = target + rows * x_step;

    num tile[TALL_ROWS][TILE_VECS];
    FL_UNROLL_FOR (int i = 0; i < rows; i++)
        FL_UNROLL_FOR (int v = 0; v < vecs; v++)
            tile[i][v] = num_load(target + i * x_step + v * NUM_REALS);

    for (ptrdiff_t k = depth == SUBSTITUTE ? first : depth; k > 0; k--) {
        if (o.is_streamed) {
            FL_PREFETCH(next_factors += rows * PARTS);
            FL_PREFETCH(next_target += rows * PARTS);
        } else if (o.ahead) {
            FL_PREFETCH(o.ahead->next[0] += o.ahead->step[0]);
            FL_PREFETCH(o.ahead->next[1] += o.ahead->step[1]);
        }
        num row[TILE_VECS];
        FL_UNROLL_FOR (int v = 0; v < vecs; v++)
            row[v] = num_load(known + v * NUM_REALS);
        FL_UNROLL_FOR (int i = 0; i < rows; i++) {
            const num factor = coefficient(t, factors + i * down);
            FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                tile[i][v] = num_negmuladd(factor, row[v], tile[i][v]);
        }
        factors += right;
        known += x_step;
    }

    if (depth == SUBSTITUTE)
        FL_UNROLL_FOR (int k = 0; k < rows; k++) {
            if (!t->unit_diagonal) {
                const divisor d = num_divisor(coefficient(t, factors + k * (down + right)));
                FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                    tile[k][v] = num_divide(tile[k][v], d);
            }
            FL_UNROLL_FOR (int i = k + 1; i < rows; i++) {
                const num factor = coefficient(t, factors + i * down + k * right);
                FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                    tile[i][v] = num_negmuladd(factor, tile[k][v], tile[i][v]);
            }
        }

    FL_UNROLL_FOR (int i = 0; i < rows; i++)
        FL_UNROLL_FOR (int v = 0; v < vecs; v++)
            num_store(target + i * x_step + v * NUM_REALS, tile[i][v]);
}

FL_INLINE void update_strip(const fl_triangle *t, operands o, ptrdiff_t first, ptrdiff_t end,
                            ptrdiff_t depth, int vecs)
{
    if (TALL_ROWS > (int)TILE_ROWS && vecs == TILE_VECS - 1 && depth != SUBSTITUTE &&
        !o.is_streamed)
        for (; first + TALL_ROWS <= end && end - first != 2 * TILE_ROWS; first += TALL_ROWS)
            update_tile(t, o, first, depth, TALL_ROWS, vecs);
    for (; first + TILE_ROWS <= end; first += TILE_ROWS) {
        fl_fetch_steps(t->ahead, TILE_ROWS * vecs * VEC_LANES);
        update_tile(t, o, first, depth, TILE_ROWS, vecs);
    }
    if (first + 2 <= end)
        update_tile(t, o, first, depth, 2, vecs);
    if ((end - first) % 2)
        update_tile(t, o, end - 1, depth, 1, vecs);
}

FL_INLINE void update_columns(fl_triangle t, operands o, ptrdiff_t first, ptrdiff_t end,
                              ptrdiff_t cols, ptrdiff_t depth)
{
    for (ptrdiff_t left = fl_ceil_div(cols, VEC_LANES), vecs; left > 0; left -= vecs) {
        vecs = strip_vecs(left);
        FL_UNROLL_FOR (int constant = 1; constant <= TILE_VECS; constant++)
            if (vecs == constant)
                update_strip(&t, o, first, end, depth, constant);
        o.known += vecs * NUM_REALS;
        o.x += vecs * NUM_REALS;
    }
}

void update_rows(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t end,
                 ptrdiff_t col, ptrdiff_t col_end, ptrdiff_t depth)
{
    real *top = element(x, 0, col);
    update_columns(*t, (operands){top, top, x->row_step, false, NULL}, first, end, col_end - col,
                   depth);
}

void update_and_fetch(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t col,
                      prefetch_runs *ahead)
{
    /* Counted from `first`, the rows are constants, and only one height of tile is compiled. */
    fl_triangle rows = *t;
    rows.matrix.data = element(&t->matrix, first, 0);
    prefetch_runs copy = *ahead;
    update_columns(
        rows, (operands){element(x, 0, col), element(x, first, col), x->row_step, false, &copy}, 0,
        TILE_ROWS, x->cols - col, fl_max(first, 0));
    *ahead = copy;
}

void subtract_product(const fl_packed *a, bool conjugate, const fl_packed *b, const fl_packed *c)
{
    update_columns((fl_triangle){*a, .conjugate = conjugate},
                   (operands){b->data, c->data, STRIP_WIDTH * PARTS, true, NULL}, 0, c->rows,
                   c->cols, STRIP_WIDTH);
}
