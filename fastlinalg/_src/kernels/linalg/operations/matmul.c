/* Products of small matrices, in a tile of registers as in a micro-kernel of BLIS, but straight
 * from the caller's memory. Every element is summed in order, so no layout changes a bit. */
#include "kernels/linalg/number.h"
#include "kernels/linalg/operation.h"

enum {
    MAX_ROWS = VEC_REGISTERS == 32 || PARTS == 1 ? 6 : 4,
    MAX_VECS = (VEC_REGISTERS == 32 ? 4 : 2) / PARTS,
};

/* The memory that comes next is fetched in equal shares, small enough not to stall the arithmetic:
 * one for every TERMS of a tile's sums, or of tiny matrices one for every PERIOD of them. */
typedef struct {
    const char *next[FL_DIRECT_OPERANDS];
    ptrdiff_t share[FL_DIRECT_OPERANDS];
} prefetcher;

enum { PERIOD = 4, TERMS = sizeof(vec) > 32 ? 4 : 16 };

FL_INLINE bool are_tiny(const fl_direct_work *w) { return w->count >= 8; }

FL_INLINE void fetch_share(prefetcher *ahead)
{
    FL_UNROLL_FOR (int run = 0; run < FL_DIRECT_OPERANDS; run++) {
        const char *at = ahead->next[run], *end = ahead->next[run] += ahead->share[run];
        for (; at < end; at += FL_CACHE_LINE)
            FL_PREFETCH(at);
    }
}

/* Loads a few elements that lie `step` apart. Other lanes repeat one of them. */
FL_INLINE num gather(const real *from, ptrdiff_t step, ptrdiff_t count, int most)
{
    static const real columns[2 * FL_MAX_LANES] = {[PARTS] = 1, [2 * PARTS] = 2, [3 * PARTS] = 3};
    num x = num_splat(from);
    FL_UNROLL_FOR (int j = 1; j < most; j++)
        x = num_select(vec_eq(num_real(num_load(columns)), vec_splat((real)j)),
                       num_splat(from + fl_min(j, count - 1) * step), x);
    return x;
}

/* One tile of every product, whose last vector has `tail` elements. `order` is 0, or a constant
 * that both the tail and the depth equal. */
FL_INLINE void multiply_tiles(const fl_direct_work *w, ptrdiff_t row, ptrdiff_t col, ptrdiff_t tail,
                              prefetcher *ahead, int rows, int vecs, bool gathers, int order)
{
    const fl_packed a = w->first[0], b = w->first[1], c = w->first[2];
    const real *left = element(&a, row, 0), *right = element(&b, 0, col);
    real *product = element(&c, row, col);
    for (ptrdiff_t count = w->count; count > 0; count--) {
        if ((order || are_tiny(w)) && (size_t)count % PERIOD == 1)
            fetch_share(ahead);
        num tile[MAX_ROWS][MAX_VECS];
        FL_UNROLL_FOR (int i = 0; i < rows; i++)
            FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                tile[i][v] = num_zero();
        const real *column = left, *line = right;
        for (ptrdiff_t depth = order ? order : a.cols; depth > 0; depth -= TERMS) {
            if (!order && !are_tiny(w))
                fetch_share(ahead);
            for (ptrdiff_t k = fl_min(depth, TERMS); k > 0;
                 k--, column += a.col_step, line += b.row_step) {
                num x[MAX_VECS];
                FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                    x[v] =
                        gathers
                            ? gather(line, b.col_step, tail, order ? order : FL_GATHERED_COLUMNS)
                            : num_load_upto(line + v * NUM_REALS, v + 1 < vecs ? VEC_LANES : tail);
                FL_UNROLL_FOR (int i = 0; i < rows; i++) {
                    const num factor = num_splat(column + i * a.row_step);
                    FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                        tile[i][v] = num_muladd(factor, x[v], tile[i][v]);
                }
            }
        }
        FL_UNROLL_FOR (int i = 0; i < rows; i++)
            FL_UNROLL_FOR (int v = 0; v < vecs; v++)
                num_store_upto(product + i * c.row_step + v * NUM_REALS, tile[i][v],
                               v + 1 < vecs ? VEC_LANES : tail);
        left += w->steps[0], right += w->steps[1], product += w->steps[2];
    }
}

static void multiply(const fl_direct_work *w)
{
    const ptrdiff_t m = w->first[2].rows, n = w->first[2].cols;
    const ptrdiff_t bands = fl_ceil_div(m, MAX_ROWS), strips = fl_ceil_div(n, MAX_VECS * VEC_LANES);
    const bool gathers = n > 1 && w->first[1].col_step != PARTS;
    const ptrdiff_t shares =
        bands * strips * (are_tiny(w) ? 1 : fl_ceil_div(w->first[0].cols, TERMS));
    prefetcher ahead;
    for (int run = 0; run < FL_DIRECT_OPERANDS; run++) {
        ahead.next[run] = w->next[run];
        ahead.share[run] = fl_ceil_div(w->bytes[run] * (are_tiny(w) ? PERIOD : 1), shares);
    }
    /* Points and rotations in space: a loop over three terms would cost more than they do. */
    if (PARTS == 1 && VEC_LANES >= 4 && are_tiny(w) && gathers && n == 3 && w->first[0].cols == 3 &&
        (m == 1 || m == 3)) {
        if (m == 1)
            multiply_tiles(w, 0, 0, 3, &ahead, 1, 1, true, 3);
        else
            multiply_tiles(w, 0, 0, 3, &ahead, 3, 1, true, 3);
        return;
    }
    /* The last two tiles each way share what is left, since a small one waits on its own sums. */
    for (ptrdiff_t col = 0, vecs; col < n; col += vecs * VEC_LANES) {
        const ptrdiff_t left = fl_ceil_div(n - col, VEC_LANES);
        vecs = left <= MAX_VECS ? left : fl_min((left + 1) / 2, MAX_VECS);
        const ptrdiff_t tail = n - col - (vecs - 1) * VEC_LANES;
        for (ptrdiff_t row = 0, rows; row < m; row += rows) {
            rows = m - row <= MAX_ROWS ? m - row : fl_min((m - row + 1) / 2, MAX_ROWS);
            FL_UNROLL_FOR (int i = 1; i <= MAX_ROWS; i++) {
                if (rows == i && gathers)
                    multiply_tiles(w, row, col, tail, &ahead, i, 1, true, 0);
                FL_UNROLL_FOR (int v = 1; v <= MAX_VECS; v++)
                    if (rows == i && vecs == v && !gathers)
                        multiply_tiles(w, row, col, tail, &ahead, i, v, false, 0);
            }
        }
    }
}

const fl_operation TYPED(fl_matmul) = {.direct = multiply};
