#include "kernels/ops/fused_moe/settings.h"

#include <stdio.h>

#include "kernels/cuda/options.h"
#include "kernels/ops/fused_moe/packing.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

enum { MAX_SUM_REGISTERS = 192, MAX_MMA_SUM_REGISTERS = 128 };

static const char *const kernel_names[] = {"solo", "team",  "pingpong", "mma",
                                           "gemv", "split", "on_chip",  NULL};

static const gt_number tile_numbers[] = {
    {"block_m", offsetof(gt_moe_tiles, block_m), 16, MOE_MAX_BLOCK_M},
    {"block_n", offsetof(gt_moe_tiles, block_n), 32, 256},
    {"block_k", offsetof(gt_moe_tiles, block_k), 64, 512},
    {"cluster", offsetof(gt_moe_tiles, cluster), 1, 2},
    {"smem_kb", offsetof(gt_moe_tiles, smem_kb), 1, 1024},
};

static const char *join(char name[GT_NAME_SIZE], const char *prefix, const char *rest)
{
    snprintf(name, GT_NAME_SIZE, "%s%s", prefix, rest);
    return name;
}

static bool read_tiles(const gt_config *fields, const char *prefix, gt_moe_tiles *tiles,
                       gt_error *error)
{
    char name[GT_NAME_SIZE];
    int index = gt_read_choice(fields, join(name, prefix, "kernel"), kernel_names, error);
    if (index < 0)
        return false;
    tiles->kernel = (gt_moe_kernel)index;
    return gt_read_numbers(fields, prefix, tile_numbers, GT_COUNT(tile_numbers), tiles, error) &&
           gt_read_flag(fields, join(name, prefix, "balance"), &tiles->balance, error) &&
           gt_read_flag(fields, join(name, prefix, "tma_tokens"), &tiles->tma_tokens, error);
}

bool gt_moe_read_config(const gt_config *fields, gt_moe_config *config, gt_error *error)
{
    *config = (gt_moe_config){0};
    if (!read_tiles(fields, "up_", &config->up, error) ||
        !read_tiles(fields, "down_", &config->down, error))
        return false;
    static const gt_moe_kernel whole_layer[] = {GT_MOE_GEMV, GT_MOE_ON_CHIP};
    for (size_t i = 0; i < GT_COUNT(whole_layer); i++)
        if ((config->up.kernel == whole_layer[i]) != (config->down.kernel == whole_layer[i]))
            return gt_fail(error, "the %s kernel runs both products or neither",
                           kernel_names[whole_layer[i]]);
    return gt_read_flag(fields, "overlap", &config->overlap, error) &&
           gt_read_flag(fields, "down_adds", &config->down_adds, error);
}

static void write_tiles(const gt_moe_tiles *tiles, const char *prefix, gt_config *fields)
{
    char name[GT_NAME_SIZE];
    gt_write_choice(join(name, prefix, "kernel"), kernel_names[tiles->kernel], fields);
    gt_fields_set(fields, join(name, prefix, "balance"), gt_value_bool(tiles->balance), NULL);
    gt_fields_set(fields, join(name, prefix, "tma_tokens"), gt_value_bool(tiles->tma_tokens), NULL);
    gt_write_numbers(tiles, prefix, tile_numbers, GT_COUNT(tile_numbers), fields);
}

void gt_moe_write_config(const gt_moe_config *config, gt_config *fields)
{
    fields->count = 0;
    write_tiles(&config->up, "up_", fields);
    write_tiles(&config->down, "down_", fields);
    gt_fields_set(fields, "overlap", gt_value_bool(config->overlap), NULL);
    gt_fields_set(fields, "down_adds", gt_value_bool(config->down_adds), NULL);
}

static bool fit_registers(const gt_moe_shape *shape, const gt_moe_tiles *tiles,
                          gt_moe_footprint *footprint, gt_error *error)
{
    bool fp8 = gt_moe_is_fp8(shape);
    static const struct {
        int smallest_n, largest_n, largest_one_layer_n, sum_registers;
    } limits[] = {
        [GT_MOE_SOLO] = {32, 128, 64, MAX_SUM_REGISTERS},
        [GT_MOE_TEAM] = {128, 256, 128, MAX_SUM_REGISTERS},
        [GT_MOE_PINGPONG] = {64, 128, 64, MAX_SUM_REGISTERS},
        [GT_MOE_MMA] = {64, 256, 64, MAX_MMA_SUM_REGISTERS},
        [GT_MOE_ON_CHIP] = {128, 256, 128, MAX_SUM_REGISTERS},
    };
    if (tiles->kernel == GT_MOE_SPLIT)
        return (fp8 && tiles->block_m == 128 && tiles->block_n == 256) ||
               gt_fail(error, "the split kernel is for fp8, with block_m=128 and block_n=256");
    const char *kernel = kernel_names[tiles->kernel];
    int n = tiles->block_n;
    if ((n & (n - 1)) || n < limits[tiles->kernel].smallest_n ||
        n > limits[tiles->kernel].largest_n)
        return gt_fail(error, "the %s kernel takes a power of two from %d to %d as block_n", kernel,
                       limits[tiles->kernel].smallest_n, limits[tiles->kernel].largest_n);
    int layers = n > limits[tiles->kernel].largest_one_layer_n ? 2 : 1;
    /* In fp8, partial sums take one more layer, or half of one. */
    int largest_m = fp8 && layers == 2 ? MOE_MAX_SCALED_BLOCK_M
                                       : limits[tiles->kernel].sum_registers * 2 / (layers + fp8);
    if (shape->codes && layers == 2)
        largest_m = MOE_MAX_SCALED_BLOCK_M;
    if (tiles->block_m > largest_m)
        return gt_fail(error, "with block_n=%d the %s kernel has registers for block_m up to %d", n,
                       kernel, largest_m);
    if (shape->codes && (n < 64 || tiles->cluster > 1 || layers * tiles->block_k < 128))
        return gt_fail(error, "4-bit weights take no clusters, and a warpgroup needs at least 64 "
                              "of their rows and two panels of 64 columns a stage");
    /* Unpacking keeps a warp busy, so a second block fills the gaps between its tiles. */
    int shared_m = tiles->kernel == GT_MOE_SOLO ? 128 / layers : layers == 2 ? 48 : 64;
    if (shape->codes && tiles->smem_kb <= GT_MOE_HALF_SMEM_KB && tiles->block_m <= shared_m)
        footprint->resident = 2;
    return true;
}

static bool fit_gemv(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles,
                     bool up, gt_moe_footprint *footprint, gt_error *error)
{
    if (tiles->block_k > 256)
        return gt_fail(error, "the gemv kernel has registers for block_k up to 256");
    int terms = up ? 1 : shape->topk;
    int depth = gt_moe_depth(shape, up);
    int row_bytes = gt_moe_is_fp8(shape) ? depth : 2 * depth;
    int scale_bytes = gt_moe_is_fp8(shape) ? depth / 32 * (int)sizeof(float) : 0;
    int shared_bytes = (int)sizeof(moe_partials) + terms * (row_bytes + scale_bytes);
    if (shared_bytes > gpu->shared_limit)
        return gt_fail(error, "the gemv kernel's operand of %d KiB does not fit in shared memory",
                       shared_bytes / 1024);
    int64_t batches = terms * gt_ceil_div(shape->codes ? depth : row_bytes, 2LL * tiles->block_k);
    *footprint = (gt_moe_footprint){.threads = 32 * (int)gt_smaller(tiles->block_n / 16, batches),
                                    .shared_bytes = shared_bytes};
    return true;
}

/* A dynamic scale for a row or a tensor is not known until all tiles are done. */
static bool epilogue_quantises(const gt_moe_shape *shape, const gt_moe_tiles *tiles)
{
    int features = shape->activation == MOE_RELU2 ? tiles->block_n : tiles->block_n / 2;
    return (shape->scaling == MOE_PER_BLOCK || shape->scaling == MOE_STATIC) &&
           (tiles->kernel == GT_MOE_SPLIT ||
            (tiles->kernel == GT_MOE_TEAM && features == MOE_QUANTISED_FEATURES));
}

/* As tiles.cuh lays shared memory out. */
static bool fit_stages(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles,
                       gt_moe_footprint *footprint, gt_error *error)
{
    int panels = tiles->block_n / MOE_STRIP_ROWS * tiles->block_k / MOE_PANEL_DEPTH;
    int weight_bytes =
        shape->codes ? (int)gt_ceil_div((int64_t)panels * gt_moe_panel_bytes(shape), 1024) * 1024
                     : tiles->block_n * tiles->block_k * 2;
    int stage_bytes = weight_bytes + tiles->block_m * tiles->block_k * 2;
    if (shape->scaling == MOE_PER_BLOCK)
        stage_bytes += 2 * tiles->block_k / shape->group * (tiles->block_m + MOE_WEIGHT_SCALES) * 4;
    int other_bytes = (int)(sizeof(moe_scratch) + (3 * (size_t)shape->experts + 2) * sizeof(int));
    if (footprint->quantises && tiles->kernel == GT_MOE_TEAM)
        other_bytes +=
            (int)gt_smaller(tiles->block_m, MOE_QUANTISED_ROWS) * MOE_QUANTISED_ROW_BYTES;
    if (tiles->kernel == GT_MOE_ON_CHIP)
        other_bytes += 2 * tiles->block_m * MOE_ON_CHIP_UNIT *
                       (int)gt_ceil_div(shape->intermediate, MOE_ON_CHIP_UNIT);
    int room = (int)gt_smaller(tiles->smem_kb * 1024, gpu->shared_limit);
    footprint->stages =
        (int)gt_smaller((room - other_bytes) / stage_bytes,
                        tiles->kernel == GT_MOE_MMA ? MOE_MMA_MAX_STAGES : MOE_MAX_STAGES);
    footprint->shared_bytes = footprint->stages * stage_bytes + other_bytes;
    return footprint->stages >= 2 ||
           gt_fail(error, "two stages of %d KiB do not fit in %d KiB of shared memory",
                   stage_bytes / 1024, room / 1024);
}

bool gt_moe_fit(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles, bool up,
                gt_moe_footprint *footprint, gt_error *error)
{
    bool mma = tiles->kernel == GT_MOE_MMA, fp8 = gt_moe_is_fp8(shape);
    if (fp8 && gpu->capability != 90)
        return gt_fail(error, "fp8 needs Hopper's wgmma, which %s lacks", gpu->arch);
    if (shape->codes && gpu->capability != 90)
        return gt_fail(error, "4-bit weights need Hopper's wgmma, which %s lacks", gpu->arch);
    if (tiles->kernel == GT_MOE_GEMV)
        return fit_gemv(gpu, shape, tiles, up, footprint, error);
    if (!mma && gpu->capability != 90)
        return gt_fail(error, "the %s kernel needs Hopper; on %s use mma",
                       kernel_names[tiles->kernel], gpu->arch);
    if (mma && (tiles->cluster > 1 || tiles->tma_tokens || fp8 || shape->codes))
        return gt_fail(error, "the mma kernel has neither clusters nor TMA nor fp8 nor 4 bits");
    if (tiles->kernel == GT_MOE_ON_CHIP &&
        (tiles->cluster > 1 || tiles->tma_tokens || tiles->block_k > 128 || fp8 || shape->codes))
        return gt_fail(error, "the on_chip kernel is for 16-bit weights, with block_k up to 128, "
                              "and neither clusters nor tma_tokens");
    *footprint = (gt_moe_footprint){.threads = tiles->kernel == GT_MOE_SOLO ? 256 : 384,
                                    .resident = 1,
                                    .quantises = up && epilogue_quantises(shape, tiles)};
    if (mma) {
        footprint->threads = tiles->block_n == 256 ? 256 : 128;
        footprint->resident = 256 / footprint->threads; /* it has no loader of its own */
    }
    return fit_registers(shape, tiles, footprint, error) &&
           fit_stages(gpu, shape, tiles, footprint, error);
}
