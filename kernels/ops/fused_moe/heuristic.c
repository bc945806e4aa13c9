#include "kernels/ops/fused_moe/heuristic.h"

#include <math.h>

#include "kernels/ops/fused_moe/packing.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

enum { ALL_SMEM_KB = 227, USUAL_SM_COUNT = 132, STYLES = 4, GEMV_STYLES = 2 };

/* What one product looks like. */
typedef struct {
    double busy_experts;
    double mean_rows;
    double most_rows;    /* under even routing, few experts get more */
    double popular_rows; /* what a favourite of a trained router may get; 0 for a few tokens */
    int weight_rows;
    int row_bytes;
    int sm_count;
    bool up;
    bool fp8;
    bool packed;
    bool slow_hbm;     /* an H100's and not an H200's: two stages keep it busy */
    bool block_scaled; /* fp8 whose main loop loads scales */
    bool bias;
    int quantising_rows; /* the block_n at which the epilogue quantises, or 0 */
} workload;

static workload estimate(const gt_gpu *gpu, const gt_moe_shape *shape, bool up)
{
    double chance = (double)shape->topk / gt_moe_choices(shape);
    double mean = gt_moe_mean_rows(shape);
    bool quantises = shape->scaling == MOE_PER_BLOCK || shape->scaling == MOE_STATIC;
    return (workload){
        .busy_experts = shape->experts * (1 - pow(1 - chance, shape->tokens)),
        .mean_rows = mean,
        .most_rows = fmin(shape->tokens, mean + 2.5 * sqrt(mean * (1 - chance))),
        .popular_rows =
            shape->tokens * shape->topk > MOE_INLINE_SLOTS ? fmin(shape->tokens, 12 * mean) : 0,
        .weight_rows = gt_moe_rows(shape, up),
        .row_bytes = gt_moe_depth(shape, up) *
                     (shape->codes           ? 4
                      : gt_moe_is_fp8(shape) ? 8
                                             : 16) /
                     8,
        .sm_count = gpu->sm_count ? gpu->sm_count : USUAL_SM_COUNT,
        .up = up,
        .fp8 = gt_moe_is_fp8(shape),
        .packed = shape->codes != MOE_NOT_PACKED,
        .slow_hbm = gpu->peak_bytes_per_s > 0 && gpu->peak_bytes_per_s < 30e9 * gpu->sm_count,
        .block_scaled = shape->scaling == MOE_PER_BLOCK,
        .bias = shape->bias,
        .quantising_rows =
            up && quantises ? MOE_QUANTISED_FEATURES * gt_moe_up_rows(shape) / shape->intermediate
                            : 0,
    };
}

static double rows_per_sm(const workload *work)
{
    return work->busy_experts * work->weight_rows / work->sm_count;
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
                          .balance = style >= 2};
    bool other = style & 1;
    if (!work->up && !other && rows_per_sm(work) > 240 && (work->fp8 || work->row_bytes <= 1024)) {
        /* Short rows make a tile's fixed costs count, so it takes as many as it can. */
        tiles.kernel = GT_MOE_TEAM;
        tiles.block_n = 256;
        tiles.block_k = tiles.block_m <= 32 && work->row_bytes % 256 == 0 ? 128 : 64;
    } else if (tiles.block_m > 32) {
        tiles.block_k = 128;
        bool tall = (rows_per_sm(work) > 100 && (!work->up || tiles.block_m > 96)) != other;
        tiles.kernel = tall ? GT_MOE_TEAM : GT_MOE_PINGPONG;
        tiles.block_n = tall ? 128 : 64;
    } else if (rows_per_sm(work) < (work->up ? 250 : 40)) {
        tiles.block_n = other ? 64 : 32;
    } else {
        tiles.block_n = other ? 128 : 64;
    }
    return tiles;
}

/* HBM reads 256 bytes of a row faster than 128, but then only two stages of a wide tile fit. */
static bool takes_deep_stages(const workload *work)
{
    return work->row_bytes % 256 == 0 && (work->slow_hbm || (!work->up && work->mean_rows > 64));
}

static bool takes_wide_tiles(const workload *work)
{
    if (work->up)
        return work->mean_rows >= 64 && rows_per_sm(work) > 500;
    bool saves_enough = !work->slow_hbm || work->mean_rows > 64 || work->row_bytes <= 256;
    return saves_enough && rows_per_sm(work) > 400;
}

/* As streaming_tiles, with room for a popular expert's tokens. A tile runs at the narrowest width
 * that holds it, so under even routing that room costs next to nothing. */
static gt_moe_tiles roomy_tiles(const workload *work)
{
    bool tall = work->popular_rows > 64;
    bool narrow = rows_per_sm(work) <= 100 || (work->up && !tall);
    bool wide = !narrow && takes_wide_tiles(work);
    return (gt_moe_tiles){.kernel = narrow ? GT_MOE_PINGPONG : GT_MOE_TEAM,
                          .block_m = tall ? 128 : 64,
                          .block_n = narrow ? 64
                                     : wide ? 256
                                            : 128,
                          .block_k = wide && !takes_deep_stages(work) ? 64 : 128,
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB};
}

/* Bound by arithmetic and L2: the largest tiles that leave four stages, with shared weights. */
static gt_moe_tiles dense_tiles(const workload *work, int style)
{
    /* A cluster would cut three full tiles into four. */
    bool in_three = work->mean_rows > 2 * 176 && work->mean_rows <= 3 * 176;
    gt_moe_tiles tiles = {.kernel = GT_MOE_TEAM,
                          .block_n = 256,
                          .block_k = 64,
                          .cluster = work->most_rows > 176 && !(in_three && style == 0) ? 2 : 1,
                          .smem_kb = ALL_SMEM_KB,
                          .balance = work->up && work->most_rows < 400};
    tiles.block_m = block_m_for(work->most_rows / tiles.cluster);
    if (style & 1)
        tiles.block_m = tiles.block_m == 176 ? 144 : 176;
    /* A sorted copy of the input pays only if many weight rows then read it. */
    tiles.tma_tokens = !work->up || (work->weight_rows >= 6000) != (style >= 2);
    if (!work->up && style >= 2)
        tiles.block_m = style & 1 ? 128 : 192;
    return tiles;
}

static bool fits_tall_fp8_tile(const workload *work)
{
    return work->most_rows <= MOE_MAX_SCALED_BLOCK_M;
}

/* A tall tile spares half of the experts a second, nearly empty one, which reads all their weights
 * again. Without block scales it is as fast as any, unless it is short of depth. */
static bool takes_tall_fp8_tiles(const workload *work, int cluster)
{
    bool deep = work->row_bytes >= 512;
    if (fits_tall_fp8_tile(work))
        return cluster == 1 && (deep || !work->block_scaled);
    return deep && !work->block_scaled;
}

/* Two warpgroups take turns at the tensor cores, each scaling its sums in the other's turn. */
static gt_moe_tiles fp8_tiles(const workload *work, int style)
{
    bool dense = work->most_rows > 128;
    gt_moe_tiles tiles = {.kernel = GT_MOE_TEAM,
                          .block_m = block_m_for(fmin(work->most_rows, 128)),
                          .block_n = work->quantising_rows ? work->quantising_rows : 256,
                          .block_k = 64,
                          .cluster = dense && (style & 1) ? 2 : 1,
                          .smem_kb = ALL_SMEM_KB,
                          .tma_tokens = dense && !work->up};
    double tiles_per_sm = rows_per_sm(work) / tiles.block_n;
    if (!dense && (!work->up || (work->quantising_rows && tiles_per_sm > 0.6) == (style & 1)))
        return streaming_tiles(work, work->up ? style & 2 : style);
    /* Where the down product cannot fill the gaps, or with many waves, equal waves do better. */
    bool balances =
        work->up && work->most_rows < 400 && (!work->quantising_rows || tiles_per_sm > 2);
    tiles.balance = balances != (style >= 2);
    if (tiles.block_m == 16 || (tiles.block_m <= 64 && takes_deep_stages(work)))
        tiles.block_k = 128;
    /* split applies block scales faster, but pads tokens to 64 and has the longer epilogue. */
    bool splits = work->block_scaled && work->row_bytes >= 512 && !work->bias &&
                  !(fits_tall_fp8_tile(work) && work->row_bytes >= 4096);
    if (dense && splits != (style == 3)) {
        tiles.kernel = GT_MOE_SPLIT;
        tiles.block_n = 256;
    } else if (dense && takes_tall_fp8_tiles(work, tiles.cluster)) {
        tiles.block_m = work->most_rows <= 144 ? 144 : MOE_MAX_SCALED_BLOCK_M;
    }
    if (style == 3)
        tiles.cluster = 1;
    return tiles;
}

/* Smaller tiles fill the SMs where there are few, and shorten the end of a deep down product.
 * Style 1 takes the next larger size, if there is one, and style 3 the next smaller. */
static int short_packed_block_n(const workload *work, int style)
{
    int block_n = 256;
    if (rows_per_sm(work) < (work->up ? 384 : 200) && work->most_rows <= 32)
        block_n = 64;
    else if (work->up ? rows_per_sm(work) < 560 : work->row_bytes >= 1024)
        block_n = 128;
    return style == 1 && block_n < 256  ? 2 * block_n
           : style == 3 && block_n > 64 ? block_n / 2
                                        : block_n;
}

/* Unpacking is bound by instruction issue, and four multiplying warps on each scheduler hide each
 * other's stalls. So two blocks share an SM, even if a popular expert then takes more tiles. */
static gt_moe_tiles short_packed_tiles(const workload *work, int style)
{
    bool roomy = style == 0 && work->mean_rows >= (work->up ? 3 : 7);
    int block_m = work->most_rows > 32 ? 48 : work->most_rows > 16 || roomy ? 32 : 16;
    int block_n = short_packed_block_n(work, style);
    bool deep = block_n < 256 ? block_m <= 32 : block_m == 16 && style == 2;
    return (gt_moe_tiles){.kernel = block_n == 64 ? GT_MOE_SOLO : GT_MOE_TEAM,
                          .block_m = block_m,
                          .block_n = block_n,
                          .block_k = deep ? 256 : 128,
                          .cluster = 1,
                          .smem_kb = GT_MOE_HALF_SMEM_KB,
                          .tma_tokens = !work->up && work->most_rows > 16};
}

/* A weight is unpacked once for each tile of tokens, and tokens outweigh 4-bit weights, so tiles
 * are as large as the registers allow. */
static gt_moe_tiles packed_tiles(const workload *work, int style)
{
    if (work->most_rows <= 48)
        return short_packed_tiles(work, style);
    bool other = style & 1;
    gt_moe_tiles tiles = {.kernel = GT_MOE_TEAM,
                          .block_m = block_m_for(fmin(work->most_rows, other ? 128 : 144)),
                          .block_n = 256,
                          .block_k = 128,
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB,
                          .balance = style >= 2,
                          .tma_tokens = !work->up};
    if (tiles.block_m <= 64 && other) {
        tiles.block_m = 48;
        tiles.smem_kb = GT_MOE_HALF_SMEM_KB;
    }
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
    if (work->packed)
        return packed_tiles(work, style);
    if (work->fp8) {
        /* Room for a popular expert costs more here, so it gets less. */
        workload roomy = *work;
        if (style == 0 && work->popular_rows > 48)
            roomy.most_rows = fmax(work->most_rows, work->up && work->mean_rows >= 32 ? 128 : 64);
        return fp8_tiles(&roomy, style);
    }
    if (work->most_rows > 128)
        return dense_tiles(work, style);
    return style == 0 && work->popular_rows > 0 ? roomy_tiles(work) : streaming_tiles(work, style);
}

/* In 4 bits it takes the route kernel, which only a long layer or a long sort makes up for. */
static bool overlaps(const workload *up, int slots, int style)
{
    bool pays = slots > MOE_INLINE_SLOTS / 2 || rows_per_sm(up) * up->row_bytes > 1e6;
    return !up->packed || slots > MOE_INLINE_SLOTS || pays != (style == 3);
}

static gt_moe_config tiled_config(const gt_gpu *gpu, const gt_moe_shape *shape, int style)
{
    workload up = estimate(gpu, shape, true);
    workload down = estimate(gpu, shape, false);
    return (gt_moe_config){choose(gpu, &up, style), choose(gpu, &down, style),
                           .overlap = overlaps(&up, shape->tokens * shape->topk, style),
                           .down_adds = gpu->capability == 90 && gt_moe_may_add(shape)};
}

/* A batch is no longer than a row, so that narrow experts keep every warp's loads busy. */
static gt_moe_tiles gemv_tiles(const gt_moe_shape *shape, int depth, int block_n)
{
    int words = gt_moe_is_fp8(shape) || shape->codes ? depth / 2 : depth;
    return (gt_moe_tiles){.kernel = GT_MOE_GEMV,
                          .block_m = 16,
                          .block_n = block_n,
                          .block_k = words <= 64          ? 64
                                     : words % 256 == 128 ? 128
                                                          : 256,
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB};
}

/* The down product does best when all its blocks are resident at once. */
static gt_moe_config gemv_config(const gt_gpu *gpu, const gt_moe_shape *shape, int style)
{
    int64_t blocks = shape->tokens * gt_ceil_div(shape->hidden, 16);
    int warps = MOE_GEMV_MAX_WARPS;
    while (warps > 4 && blocks * warps > (int64_t)MOE_GEMV_MAX_WARPS * gpu->sm_count)
        warps /= 2;
    if (shape->codes)
        warps = 8;
    gt_moe_config config = {.up = gemv_tiles(shape, shape->hidden, 128),
                            .down = gemv_tiles(shape, shape->intermediate, 16 * warps >> style)};
    /* Panels take many registers, and shorter batches leave room for more blocks. */
    if (shape->codes)
        config.up.block_k = (int)gt_smaller(config.up.block_k, 128);
    return config;
}

/* Its parameters are tied to each other, so a search would not come upon it by itself. */
static gt_moe_config on_chip_config(const gt_gpu *gpu, const gt_moe_shape *shape)
{
    gt_moe_tiles tiles = {.kernel = GT_MOE_ON_CHIP,
                          .block_m = block_m_for(estimate(gpu, shape, true).most_rows),
                          .cluster = 1,
                          .smem_kb = ALL_SMEM_KB};
    bool wide = tiles.block_m > 128 && shape->intermediate > 128;
    tiles.block_n = wide ? 256 : 128;
    tiles.block_k = wide ? 64 : 128;
    return (gt_moe_config){tiles, tiles, .down_adds = gt_moe_may_add(shape)};
}

static bool fits(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_config *config,
                 gt_error *error)
{
    gt_moe_footprint footprint;
    return gt_moe_fit(gpu, shape, &config->up, true, &footprint, error) &&
           gt_moe_fit(gpu, shape, &config->down, false, &footprint, error);
}

int gt_moe_candidates(const gt_gpu *gpu, const gt_moe_shape *shape, gt_moe_config *configs,
                      int capacity, gt_error *error)
{
    int slots = shape->tokens * shape->topk;
    /* gemv reads an expert once for each of its tokens, so it suits tokens that share none. */
    double reads = (double)slots * shape->experts / gt_moe_choices(shape);
    double rereading = reads / estimate(gpu, shape, true).busy_experts;
    int gemvs = slots <= GT_MOE_GEMV_SLOTS && rereading < 1.5 ? GEMV_STYLES : 0;
    bool gemv_first = gpu->capability == 90 && slots <= 40 && rereading < 1.15;
    /* Tiles read large matrices faster, and unpack many faster, by more than sorting costs them. */
    double bytes = (double)gt_moe_matrix_bytes(shape, true) * (shape->codes ? reads : 1);
    if (!gt_moe_is_fp8(shape) && bytes > 48 << 20)
        gemv_first = false;
    int count = 0;
    for (int i = 0; i < STYLES + gemvs && count < capacity; i++) {
        int style = gemv_first ? (i + STYLES) % (STYLES + gemvs) : i;
        gt_moe_config config = style < STYLES ? tiled_config(gpu, shape, style)
                                              : gemv_config(gpu, shape, style - STYLES);
        if (fits(gpu, shape, &config, error))
            configs[count++] = config;
    }
    gt_moe_config on_chip = on_chip_config(gpu, shape);
    if (count > 0 && count < capacity && shape->intermediate <= 256 && slots > MOE_INLINE_SLOTS &&
        fits(gpu, shape, &on_chip, error))
        configs[count++] = on_chip;
    return count;
}

gt_why gt_moe_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                      gt_error *error)
{
    gt_moe_shape shape;
    gt_moe_config candidates[STYLES + GEMV_STYLES + 1];
    if (!gt_moe_read_shape(fields, &shape, error))
        return GT_WHY_INVALID;
    *count = gt_moe_candidates(gpu, &shape, candidates, *count, error);
    for (int i = 0; i < *count; i++)
        gt_moe_write_config(&candidates[i], &configs[i]);
    return *count > 0 ? GT_WHY_NONE : GT_WHY_INVALID;
}
