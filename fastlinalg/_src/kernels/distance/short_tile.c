/* The tile of tile.h for rows of 16-bit integers. A lane takes two columns at a time, so it moves
 * them as one float. The sums are exact, and need neither runs nor compensation. */
#include "kernels/distance/quantized.h"
#include "kernels/distance/variant.h"
#include "simd/shorts.h"

enum { ROWS = FL_STRIP_ROWS, COLUMNS = TILE_VECS * VEC_LANES };

/* Writes [pair of columns][row]. */
static void pack(const int16_t *y, ptrdiff_t width, int16_t *panel)
{
    for (ptrdiff_t first = 0; first < COLUMNS; first += VEC_LANES)
        for (ptrdiff_t k = 0; k < width; k += 2 * VEC_LANES) {
            vec square[VEC_LANES];
            FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
                memcpy(&square[j], y + (first + j) * width + k, sizeof(vec));
            vec_transpose(square);
            FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
                memcpy(panel + (k + 2 * j) * COLUMNS + 2 * first, &square[j], sizeof(vec));
        }
}

static void multiply(const int16_t *x, const int16_t *y, ptrdiff_t width, ptrdiff_t depth,
                     ptrdiff_t panels, int32_t *products)
{
    for (ptrdiff_t panel = 0; panel < panels; panel++, y += width * COLUMNS) {
        int_sums sum[ROWS][TILE_VECS];
        FL_UNROLL_FOR (int i = 0; i < ROWS; i++)
            FL_UNROLL_FOR (int j = 0; j < TILE_VECS; j++)
                sum[i][j] = int_sums_zero();
        for (ptrdiff_t k = 0; k < depth; k += 2)
            FL_UNROLL_FOR (int i = 0; i < ROWS; i++)
                FL_UNROLL_FOR (int j = 0; j < TILE_VECS; j++) {
                    real_bits own;
                    vec others;
                    memcpy(&own, x + i * width + k, sizeof own);
                    memcpy(&others, y + k * COLUMNS + 2 * j * VEC_LANES, sizeof others);
                    sum[i][j] = add_short_products(sum[i][j], vec_splat_bits(own), others);
                }
        FL_UNROLL_FOR (int i = 0; i < ROWS; i++)
            FL_UNROLL_FOR (int j = 0; j < TILE_VECS; j++)
                memcpy(products + (i * panels + panel) * COLUMNS + j * VEC_LANES, &sum[i][j],
                       sizeof(int_sums));
    }
}

const fl_short_tiles FL_VARIANT(fl_short_tiles) = {COLUMNS, pack, multiply};
