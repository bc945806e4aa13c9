#include "kernels/ops/fused_moe/heuristic.h"

#include <math.h>

#include "kernels/ops/fused_moe/arguments.h"
#include "kernels/ops/fused_moe/settings.h"
#include "schema/util/text.h"

enum { ALL_SMEM_KB = 227, STYLES = 4 };

/* What one product looks like under even routing. */
typedef struct {
    double busy_experts;
    double most_rows; /* few experts get more */
    int weight_rows;
    int sm_count;
    bool gated;
} workload;

static workload estimate(const gt_gpu *gpu, const gt_moe_shape *shape, bool gated)
{
    double chance = (double)shape->topk / shape->experts;
    double mean = shape->tokens * chance;
    return (workload){
        .busy_experts = shape->experts * (1 - pow(1 - chance, shape->tokens)),
        .most_rows = fmin(shape->tokens, mean + 2.5 * sqrt(mean * (1 - chance))),
        .weight_rows = gated ? 2 * shape->intermediate : shape->hidden,
        .gated = gated,
        .sm_count = gpu->sm_count,
    };
}

/* Few sizes, so that the shapes of a table share compiled kernels. */
static int block_m_for(double rows)
{
    static const int sizes[] = {16, 32, 64, 96, 128, 144};
    for (size_t i = 0; i < GT_COUNT(sizes); i++)
        if (rows <= sizes[i])
            return sizes[i];
    return 176;
}

/* Bound by reading weights. One tile holds all of an expert's tokens. Short, deep tiles read DRAM
 * best and spread over the most SMs; tall ones reread many tokens less often. */
static gt_moe_tiles streaming_tiles(const workload *work, int style)
{
    gt_moe_tiles tiles = {.kernel = GT_MOE_SOLO,
                          .block_m = block_m_for(work->most_rows),
                          .block_n = 64,
                          .block_k = 256,
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB,
                          .balance = !(style & 2)};
    double rows_per_sm = work->busy_experts * work->weight_rows / work->sm_count;
    bool other = style & 1;
    if (tiles.block_m > 32) {
        tiles.block_k = 128;
        bool tall = (rows_per_sm > 100 && !work->gated) != other;
        tiles.kernel = tall ? GT_MOE_TEAM : GT_MOE_PINGPONG;
        tiles.block_n = tall ? 128 : 64;
    } else if (rows_per_sm < (work->gated ? 250 : 40)) {
        tiles.block_n = other ? 64 : 32;
    } else {
        tiles.block_n = other ? 128 : 64;
    }
    return tiles;
}

/* Bound by arithmetic and L2: the largest tiles that leave four stages, with shared weights. */
static gt_moe_tiles dense_tiles(const workload *work, int style)
{
    gt_moe_tiles tiles = {.kernel = GT_MOE_TEAM,
                          .block_n = 256,
                          .block_k = 64,
                          .cluster = work->most_rows > 176 ? 2 : 1,
                          .smem_kb = ALL_SMEM_KB,
                          .balance = work->most_rows < 400};
    tiles.block_m = block_m_for(work->most_rows / tiles.cluster);
    if (style & 1)
        tiles.block_m = tiles.block_m == 176 ? 144 : 176;
    /* A sorted copy of the input pays only if many weight rows then read it. */
    tiles.tma_tokens = !work->gated || (work->weight_rows >= 6000) != (style >= 2);
    if (!work->gated && style >= 2)
        tiles.block_m = style & 1 ? 128 : 192;
    return tiles;
}

static gt_moe_tiles portable_tiles(const workload *work, int style)
{
    int block_m = block_m_for(fmin(work->most_rows, 128));
    return (gt_moe_tiles){.kernel = GT_MOE_MMA,
                          .block_m = block_m,
                          .block_n = (block_m > 32) != (style & 1) ? 128 : 64,
                          .block_k = style & 2 ? 128 : 64,
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB};
}

static gt_moe_tiles choose(const gt_gpu *gpu, const workload *work, int style)
{
    if (gpu->capability != 90)
        return portable_tiles(work, style);
    return work->most_rows <= 128 ? streaming_tiles(work, style) : dense_tiles(work, style);
}

gt_why gt_moe_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                      gt_error *error)
{
    gt_moe_shape shape;
    if (!gt_moe_read_shape(fields, &shape, error))
        return GT_WHY_INVALID;
    workload up = estimate(gpu, &shape, true);
    workload down = estimate(gpu, &shape, false);
    int capacity = *count;
    *count = 0;
    for (int style = 0; style < STYLES && *count < capacity; style++) {
        gt_moe_config config = {choose(gpu, &up, style), choose(gpu, &down, style), .overlap = true,
                                .down_adds =
                                    gpu->capability == 90 && shape.topk <= MOE_MAX_ADDED_TOPK};
        gt_moe_footprint footprint;
        if (gt_moe_fit(gpu, shape.experts, &config.up, &footprint, error) &&
            gt_moe_fit(gpu, shape.experts, &config.down, &footprint, error))
            gt_moe_write_config(&config, &configs[(*count)++]);
    }
    return *count > 0 ? GT_WHY_NONE : GT_WHY_INVALID;
}
