#include "kernels/fused_moe/heuristic.h"

#include <math.h>

#include "kernels/fused_moe/settings.h"
#include "schema/text.h"

enum { ALL_SMEM_KB = 227, HALF_SMEM_KB = 112, STYLES = 8 };

/* What one product looks like under even routing. */
typedef struct {
    double busy_experts;
    double most_rows; /* few experts get more */
    int weight_rows;
    int sm_count;
} workload;

static workload estimate(const gt_gpu *gpu, const gt_moe_shape *shape, int weight_rows)
{
    double chance = (double)shape->topk / shape->experts;
    double mean = shape->tokens * chance;
    return (workload){
        .busy_experts = shape->experts * (1 - pow(1 - chance, shape->tokens)),
        .most_rows = fmin(shape->tokens, mean + 2.5 * sqrt(mean * (1 - chance))),
        .weight_rows = weight_rows,
        .sm_count = gpu->sm_count,
    };
}

/* Few sizes, so that the shapes of a table share compiled kernels. */
static int block_m_for(double rows)
{
    static const int sizes[] = {16, 32, 64, 96};
    for (size_t i = 0; i < GT_COUNT(sizes); i++)
        if (rows <= sizes[i])
            return sizes[i];
    return 128;
}

/* Bound by reading weights: one tile holds all of an expert's tokens, and tiles are as tall as
 * still gives most SMs one. */
static gt_moe_tiles streaming_tiles(const workload *work, int style)
{
    gt_moe_tiles tiles = {GT_MOE_SOLO, block_m_for(work->most_rows), 64, 128, 1, ALL_SMEM_KB, true,
                          false};
    double rows_per_sm = work->busy_experts * work->weight_rows / work->sm_count;
    if (rows_per_sm < 40)
        tiles.block_n = 32;
    else if (tiles.block_m >= 32 && rows_per_sm > 100)
        tiles.block_n = 128;
    if (style & 1)
        tiles.smem_kb = HALF_SMEM_KB; /* lets both products share an SM */
    if (style & 2)
        tiles.block_n = tiles.block_n == 64 ? 128 : 64;
    if (style & 4)
        tiles.block_k = 256;
    if (tiles.block_m >= 64) {
        tiles.block_k /= 2;
        tiles.kernel = tiles.block_n == 128 ? GT_MOE_TEAM : GT_MOE_SOLO;
    }
    return tiles;
}

/* Bound by arithmetic: the largest tiles that registers hold. */
static gt_moe_tiles dense_tiles(const workload *work, int style)
{
    static const gt_moe_tiles styles[STYLES / 2] = {
        {GT_MOE_PINGPONG, 192, 128, 64, 1, ALL_SMEM_KB, false, false},
        {GT_MOE_TEAM, 176, 256, 64, 1, ALL_SMEM_KB, false, false},
        {GT_MOE_TEAM, 256, 128, 64, 1, ALL_SMEM_KB, false, false},
        {GT_MOE_TEAM, 144, 256, 64, 1, ALL_SMEM_KB, false, false},
    };
    gt_moe_tiles tiles = styles[style / 2];
    tiles.cluster = (work->most_rows > tiles.block_m) != (style & 1) ? 2 : 1;
    return tiles;
}

static gt_moe_tiles choose(const gt_gpu *gpu, const workload *work, int style)
{
    if (gpu->capability != 90) {
        int block_m = block_m_for(work->most_rows);
        int block_n = (block_m > 32) != (style & 1) ? 128 : 64;
        int smem_kb = style & 4 ? 72 : ALL_SMEM_KB;
        return (gt_moe_tiles){GT_MOE_MMA, block_m, block_n, style & 2 ? 128 : 64,
                              1,          smem_kb, false,   false};
    }
    return work->most_rows <= 128 ? streaming_tiles(work, style) : dense_tiles(work, style);
}

gt_why gt_moe_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                      gt_error *error)
{
    gt_moe_shape shape;
    if (!gt_moe_read_shape(fields, &shape, error))
        return GT_WHY_INVALID;
    workload up = estimate(gpu, &shape, 2 * shape.intermediate);
    workload down = estimate(gpu, &shape, shape.hidden);
    int capacity = *count;
    *count = 0;
    for (int style = 0; style < STYLES && *count < capacity; style++) {
        gt_moe_config config = {choose(gpu, &up, style), choose(gpu, &down, style), true};
        gt_moe_footprint footprint;
        if (gt_moe_fit(gpu, shape.experts, &config.up, &footprint, error) &&
            gt_moe_fit(gpu, shape.experts, &config.down, &footprint, error))
            gt_moe_write_config(&config, &configs[(*count)++]);
    }
    return *count > 0 ? GT_WHY_NONE : GT_WHY_INVALID;
}
