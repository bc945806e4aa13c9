/* Goto's scheme: blocks for the caches outside, a tile in registers inside. */
#include "kernels/ops/cpu_gemm/gemm.h"

#include <inttypes.h>
#include <string.h>

#include "schema/util/text.h"

enum { MAX_BLOCK = 8192 };

/* The first is the default: the usual choice for 16 vector registers and large matrices. */
static const char *const suggestions[] = {
    "tile_m=6 tile_n=16 block_m=96 block_n=1024 block_k=256 pack_a=true pack_b=true",
    "tile_m=4 tile_n=24 block_m=96 block_n=1024 block_k=256 pack_a=false pack_b=true",
    "tile_m=6 tile_n=16 block_m=48 block_n=256 block_k=128 pack_a=false pack_b=true",
    "tile_m=2 tile_n=32 block_m=48 block_n=2048 block_k=16 pack_a=false pack_b=false",
    "tile_m=6 tile_n=16 block_m=96 block_n=1024 block_k=32 pack_a=false pack_b=false",
    "tile_m=6 tile_n=8 block_m=96 block_n=1024 block_k=256 pack_a=false pack_b=true",
};

/* The part of the product that the inner loops are working on. */
typedef struct {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    int64_t step; /* along k */
    int64_t depth;
    float *packed_a;
    float *packed_b;
} block;

const gt_cpu_tiles *gt_cpu_gemm_best_tiles(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &gt_cpu_tiles_avx2;
#endif
    return &gt_cpu_tiles_portable;
}

int gt_cpu_gemm_suggest(gt_config *configs, int limit)
{
    int count = 0;
    for (; count < limit && count < (int)GT_COUNT(suggestions); count++)
        gt_fields_parse(suggestions[count], &configs[count], NULL);
    return count;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t round_up(int64_t size, int64_t step)
{
    return (size + step - 1) / step * step;
}

static bool read_setting(const gt_config *config, const char *name, int64_t min, int64_t max,
                         int64_t *out, gt_error *error)
{
    gt_config fallback;
    gt_cpu_gemm_suggest(&fallback, 1);
    *out = gt_fields_int(gt_fields_get(config, name) ? config : &fallback, name, -1);
    return (*out >= min && *out <= max) ||
           gt_fail(error, "%s must be from %" PRId64 " to %" PRId64, name, min, max);
}

bool gt_cpu_gemm_make_plan(const gt_cpu_tiles *tiles, const gt_config *config,
                           gt_cpu_gemm_plan *plan, gt_error *error)
{
    plan->tiles = tiles;
    if (!read_setting(config, "tile_m", 1, GT_TILE_MAX_ROWS, &plan->tile_m, error) ||
        !read_setting(config, "tile_n", GT_TILE_COLUMN_STEP, GT_TILE_MAX_COLUMNS, &plan->tile_n,
                      error) ||
        !read_setting(config, "block_m", 1, MAX_BLOCK, &plan->block_m, error) ||
        !read_setting(config, "block_n", 1, MAX_BLOCK, &plan->block_n, error) ||
        !read_setting(config, "block_k", 1, MAX_BLOCK, &plan->block_k, error) ||
        !read_setting(config, "pack_a", 0, 1, &plan->pack_a, error) ||
        !read_setting(config, "pack_b", 0, 1, &plan->pack_b, error))
        return false;
    if (plan->tile_n % GT_TILE_COLUMN_STEP != 0)
        return gt_fail(error, "tile_n must be a multiple of %d", GT_TILE_COLUMN_STEP);
    /* With whole tiles in a block, only the edge of C has ragged ones. */
    plan->block_m = round_up(plan->block_m, plan->tile_m);
    plan->block_n = round_up(plan->block_n, plan->tile_n);
    return true;
}

int64_t gt_cpu_gemm_workspace(const gt_cpu_gemm_plan *plan)
{
    return (plan->block_m + plan->block_n) * plan->block_k;
}

static void pack_a(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *x, const block *at)
{
    for (int64_t i = 0; i < at->rows; i++) {
        const float *from = x->a + (at->row + i) * x->k + at->step;
        int64_t in_tile = i % plan->tile_m;
        float *to = at->packed_a + (i - in_tile) * at->depth + in_tile;
        for (int64_t p = 0; p < at->depth; p++)
            to[p * plan->tile_m] = from[p];
    }
}

/* A ragged last panel is always copied and padded, so that no load passes the end of B. */
static int64_t first_packed_column(const gt_cpu_gemm_plan *plan, const block *at)
{
    return plan->pack_b ? 0 : at->columns - at->columns % plan->tile_n;
}

static void copy_padded(float *to, const float *from, int64_t count, int64_t width)
{
    enum { STEP = GT_TILE_COLUMN_STEP };
    int64_t j = 0;
    for (; j + STEP <= count; j += STEP)
        memcpy(to + j, from + j, STEP * sizeof *to);
    for (; j < width; j++)
        to[j] = j < count ? from[j] : 0;
}

static void pack_b(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *x, const block *at)
{
    /* A few rows at a time: their reads stay sequential, and their writes fill whole lines. */
    enum { ROWS = 8 };
    const float *from = x->b + at->step * x->n + at->column;
    int64_t width = plan->tile_n;
    int64_t first_column = first_packed_column(plan, at);
    for (int64_t first = 0; first < at->depth; first += ROWS)
        for (int64_t j = first_column; j < at->columns; j += width)
            for (int64_t p = first; p < smaller(first + ROWS, at->depth); p++)
                copy_padded(at->packed_b + j * at->depth + p * width, from + p * x->n + j,
                            smaller(width, at->columns - j), width);
}

static void multiply_tile(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *x,
                          const block *at, int64_t i, int64_t j, const gt_panel *b)
{
    int64_t rows = smaller(plan->tile_m, at->rows - i);
    int64_t columns = smaller(plan->tile_n, at->columns - j);
    gt_panel a = plan->pack_a ? (gt_panel){at->packed_a + i * at->depth, 1, plan->tile_m}
                              : (gt_panel){x->a + (at->row + i) * x->k + at->step, x->k, 1};
    gt_tile_function *tile = plan->tiles->tile[rows - 1][(columns - 1) / GT_TILE_COLUMN_STEP];
    float *c = x->c + (at->row + i) * x->n + at->column + j;
    bool add = at->step > 0;
    if (columns % GT_TILE_COLUMN_STEP == 0) {
        tile(&a, b, at->depth, c, x->n, add);
        return;
    }
    float padded[GT_TILE_MAX_ROWS * GT_TILE_MAX_COLUMNS];
    tile(&a, b, at->depth, padded, GT_TILE_MAX_COLUMNS, false);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t s = 0; s < columns; s++)
            c[r * x->n + s] = padded[r * GT_TILE_MAX_COLUMNS + s] + (add ? c[r * x->n + s] : 0);
}

static void multiply_block(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *x,
                           const block *at)
{
    int64_t first_packed = first_packed_column(plan, at);
    if (plan->pack_a)
        pack_a(plan, x, at);
    for (int64_t j = 0; j < at->columns; j += plan->tile_n) {
        gt_panel b = j >= first_packed
                         ? (gt_panel){at->packed_b + j * at->depth, plan->tile_n, 1}
                         : (gt_panel){x->b + at->step * x->n + at->column + j, x->n, 1};
        for (int64_t i = 0; i < at->rows; i += plan->tile_m)
            multiply_tile(plan, x, at, i, j, &b);
    }
}

void gt_cpu_gemm_run(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *operands,
                     float *workspace)
{
    block at = {0};
    at.packed_b = workspace;
    at.packed_a = workspace + plan->block_n * plan->block_k;
    for (at.column = 0; at.column < operands->n; at.column += plan->block_n) {
        at.columns = smaller(plan->block_n, operands->n - at.column);
        for (at.step = 0; at.step < operands->k; at.step += plan->block_k) {
            at.depth = smaller(plan->block_k, operands->k - at.step);
            pack_b(plan, operands, &at);
            for (at.row = 0; at.row < operands->m; at.row += plan->block_m) {
                at.rows = smaller(plan->block_m, operands->m - at.row);
                multiply_block(plan, operands, &at);
            }
        }
    }
}
