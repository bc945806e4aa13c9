#include "kernels/ops/fused_moe/settings.h"

#include <stdio.h>

#include "kernels/cuda/options.h"
#include "kernels/ops/fused_moe/arguments.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

enum { MAX_SUM_REGISTERS = 192, MAX_MMA_SUM_REGISTERS = 128 };

static const char *const kernel_names[] = {"solo", "team", "pingpong", "mma", NULL};

/* The limits keep slot, tile and piece indices within 32 bits. op.json repeats them. */
static const gt_number axes[] = {
    {"tokens", offsetof(gt_moe_shape, tokens), 1, 1 << 20},
    {"experts", offsetof(gt_moe_shape, experts), 1, 1024},
    {"topk", offsetof(gt_moe_shape, topk), 1, 32},
    {"hidden", offsetof(gt_moe_shape, hidden), 8, 1 << 17},
    {"intermediate", offsetof(gt_moe_shape, intermediate), 8, 1 << 17},
};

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

bool gt_moe_read_shape(const gt_shape *fields, gt_moe_shape *shape, gt_error *error)
{
    static const char *const names[] = {"tokens",       "experts", "topk", "hidden",
                                        "intermediate", "dtype",   NULL};
    *shape = (gt_moe_shape){0};
    if (!gt_check_axes(fields, "fused_moe", names, error) ||
        !gt_read_numbers(fields, "", axes, GT_COUNT(axes), shape, error))
        return false;
    if (shape->topk > shape->experts)
        return gt_fail(error, "topk must be at most experts, which is %d", shape->experts);
    int dtype = gt_read_dtype(fields, (const char *const[]){"bf16", "fp16", NULL}, error);
    shape->bf16 = dtype == 0;
    return dtype >= 0;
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
    return read_tiles(fields, "up_", &config->up, error) &&
           read_tiles(fields, "down_", &config->down, error) &&
           gt_read_flag(fields, "overlap", &config->overlap, error) &&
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

static bool fit_registers(const gt_moe_tiles *tiles, gt_error *error)
{
    static const struct {
        int smallest_n, largest_n, largest_one_layer_n, sum_registers;
    } limits[] = {
        [GT_MOE_SOLO] = {32, 128, 64, MAX_SUM_REGISTERS},
        [GT_MOE_TEAM] = {128, 256, 128, MAX_SUM_REGISTERS},
        [GT_MOE_PINGPONG] = {64, 128, 64, MAX_SUM_REGISTERS},
        [GT_MOE_MMA] = {64, 256, 64, MAX_MMA_SUM_REGISTERS},
    };
    const char *kernel = kernel_names[tiles->kernel];
    int n = tiles->block_n;
    if ((n & (n - 1)) || n < limits[tiles->kernel].smallest_n ||
        n > limits[tiles->kernel].largest_n)
        return gt_fail(error, "the %s kernel takes a power of two from %d to %d as block_n", kernel,
                       limits[tiles->kernel].smallest_n, limits[tiles->kernel].largest_n);
    int layers = n > limits[tiles->kernel].largest_one_layer_n ? 2 : 1;
    int largest_m = limits[tiles->kernel].sum_registers * 2 / layers;
    if (tiles->block_m > largest_m)
        return gt_fail(error, "with block_n=%d the %s kernel has registers for block_m up to %d", n,
                       kernel, largest_m);
    return true;
}

bool gt_moe_fit(const gt_gpu *gpu, int experts, const gt_moe_tiles *tiles,
                gt_moe_footprint *footprint, gt_error *error)
{
    bool mma = tiles->kernel == GT_MOE_MMA;
    if (!mma && gpu->capability != 90)
        return gt_fail(error, "the %s kernel needs Hopper; on %s use mma",
                       kernel_names[tiles->kernel], gpu->arch);
    if (mma && (tiles->cluster > 1 || tiles->tma_tokens))
        return gt_fail(error, "the mma kernel has neither clusters nor TMA");
    if (!fit_registers(tiles, error))
        return false;

    int stage_bytes = (tiles->block_m + tiles->block_n) * tiles->block_k * 2;
    int other_bytes = (int)(sizeof(moe_scratch) + (3 * (size_t)experts + 2) * sizeof(int));
    int room = (int)gt_smaller(tiles->smem_kb * 1024, gpu->shared_limit);
    int stages = (int)gt_smaller((room - other_bytes) / stage_bytes,
                                 mma ? MOE_MMA_MAX_STAGES : MOE_MAX_STAGES);
    if (stages < 2)
        return gt_fail(error, "two stages of %d KiB do not fit in %d KiB of shared memory",
                       stage_bytes / 1024, room / 1024);
    int threads = tiles->kernel == GT_MOE_SOLO ? 256 : 384;
    if (mma)
        threads = tiles->block_n == 256 ? 256 : 128;
    *footprint = (gt_moe_footprint){threads, stages, stages * stage_bytes + other_bytes};
    return true;
}
