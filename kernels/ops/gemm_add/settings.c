#include "kernels/ops/gemm_add/settings.h"

#include "kernels/cuda/options.h"
#include "kernels/ops/gemm_add/arguments.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

/* Beyond any GPU's memory. */
#define MAX_OUTPUTS 0x1p36

enum { MAX_PARTIAL_SUMS = 64 << 20, MAX_PREFETCH = 64 };
enum { CHUNK_REGISTERS = GEMM_CHUNK_ROWS * GEMM_CHUNK_COLUMNS / 32 };

static const char *const kernel_names[] = {"wgmma", "skinny", "mma", "cublaslt", NULL};
static const char *const eviction_names[] = {"none", "c", "d", "both", NULL};

/* The limits keep offsets within a tile in 31 bits. op.json repeats them. */
static const gt_number axes[] = {
    {"m", offsetof(gt_gemm_shape, m), 1, 1 << 30},
    {"batch", offsetof(gt_gemm_shape, batch), 1, 1 << 20},
    {"n", offsetof(gt_gemm_shape, n), 4, 1 << 24},
    {"k", offsetof(gt_gemm_shape, k), 8, 1 << 20},
};

static const gt_number numbers[] = {
    {"block_m", offsetof(gt_gemm_config, block_m), 16, 256},
    {"block_n", offsetof(gt_gemm_config, block_n), 32, 256},
    {"block_k_bytes", offsetof(gt_gemm_config, block_k_bytes), GEMM_SLAB_BYTES, 1024},
    {"cluster_m", offsetof(gt_gemm_config, cluster_m), 1, 4},
    {"cluster_n", offsetof(gt_gemm_config, cluster_n), 1, 4},
    {"stages", offsetof(gt_gemm_config, stages), 1, GEMM_MAX_STAGES},
    {"group", offsetof(gt_gemm_config, group), 1, 1024},
    {"split_k", offsetof(gt_gemm_config, split_k), 1, 128},
    {"heuristic", offsetof(gt_gemm_config, heuristic), 1, GT_GEMM_HEURISTICS},
};

static bool power_of_two(int value)
{
    return (value & (value - 1)) == 0;
}

int gt_gemm_k_bytes(const gt_gemm_shape *shape)
{
    return shape->k * (shape->dtype == GT_GEMM_INT8 ? 1 : 2);
}

int64_t gt_gemm_outputs(const gt_gemm_shape *shape)
{
    return (int64_t)shape->batch * shape->m * shape->n;
}

int gt_gemm_steps(const gt_gemm_shape *shape, const gt_gemm_config *config)
{
    return (int)gt_ceil_div(gt_gemm_k_bytes(shape), config->block_k_bytes);
}

int gt_gemm_splits(const gt_gemm_shape *shape, const gt_gemm_config *config)
{
    int room = (int)(MAX_PARTIAL_SUMS / gt_gemm_outputs(shape));
    return room < 2
               ? 1
               : (int)gt_smaller(gt_smaller(config->split_k, gt_gemm_steps(shape, config)), room);
}

int64_t gt_gemm_tiles_down(const gt_gemm_shape *shape, const gt_gemm_config *config)
{
    return gt_ceil_div(shape->m, config->block_m * config->cluster_m);
}

int64_t gt_gemm_tiles_across(const gt_gemm_shape *shape, const gt_gemm_config *config)
{
    return gt_ceil_div(shape->n, config->block_n * config->cluster_n);
}

bool gt_gemm_read_shape(const gt_shape *fields, gt_gemm_shape *shape, gt_error *error)
{
    static const char *const names[] = {"m", "batch", "n", "k", "dtype", NULL};
    gt_shape whole = *fields;
    *shape = (gt_gemm_shape){0};
    if (!gt_check_axes(fields, "gemm_add", names, error))
        return false;
    if (!gt_fields_get(fields, "batch"))
        gt_fields_set(&whole, "batch", gt_value_int(1), NULL);
    int dtype = gt_read_dtype(fields, (const char *const[]){"bf16", "fp16", "int8", NULL}, error);
    if (dtype < 0 || !gt_read_numbers(&whole, "", axes, GT_COUNT(axes), shape, error))
        return false;
    shape->dtype = (gt_gemm_dtype)dtype;
    if (shape->dtype == GT_GEMM_INT8 && shape->k % 16 != 0)
        return gt_fail(error, "in int8, k must be a multiple of 16, not %d", shape->k);
    if ((double)shape->batch * shape->m * shape->n > MAX_OUTPUTS)
        return gt_fail(error, "batch * m * n must be at most 2^36");
    return true;
}

bool gt_gemm_read_config(const gt_config *fields, gt_gemm_config *config, gt_error *error)
{
    *config = (gt_gemm_config){0};
    int kernel = gt_read_choice(fields, "kernel", kernel_names, error);
    if (kernel < 0 || !gt_read_numbers(fields, "", numbers, GT_COUNT(numbers), config, error))
        return false;
    config->kernel = (gt_gemm_kernel)kernel;
    int64_t prefetch = gt_fields_int(fields, "prefetch", -1);
    if (prefetch < 0 || prefetch > MAX_PREFETCH)
        return gt_fail(error, "prefetch must be an integer from 0 to %d", MAX_PREFETCH);
    config->prefetch = (int)prefetch;
    config->evict_first = gt_read_choice(fields, "evict_first", eviction_names, error);
    return config->evict_first >= 0 &&
           gt_read_flag(fields, "persistent", &config->persistent, error);
}

void gt_gemm_write_config(const gt_gemm_config *config, gt_config *fields)
{
    fields->count = 0;
    gt_write_choice("kernel", kernel_names[config->kernel], fields);
    gt_write_numbers(config, "", numbers, GT_COUNT(numbers), fields);
    gt_fields_set(fields, "prefetch", gt_value_int(config->prefetch), NULL);
    gt_fields_set(fields, "persistent", gt_value_bool(config->persistent), NULL);
    gt_write_choice("evict_first", eviction_names[config->evict_first], fields);
}

static int stage_bytes(const gt_gemm_config *config)
{
    return (config->block_m + config->block_n) * config->block_k_bytes;
}

/* A warpgroup takes 64 of `rows`, or two layers of 64 when there are 256. */
static void share_rows(int rows, gt_gemm_footprint *footprint)
{
    footprint->consumers = rows == 256 ? 2 : rows / 64;
    footprint->threads = 128 * (1 + footprint->consumers);
}

static int boxes_in_a_stage(const gt_gemm_config *config)
{
    return (int)gt_smaller(stage_bytes(config) / (config->block_m * GEMM_SLAB_BYTES),
                           config->block_n / GEMM_CHUNK_COLUMNS);
}

/* A second buffer for each warp is worth less than a fourth or fifth stage. */
static void choose_buffers(const gt_gpu *gpu, const gt_gemm_config *config,
                           gt_gemm_footprint *footprint)
{
    int each = 4 * footprint->consumers * GEMM_CHUNK_ROWS * GEMM_SLAB_BYTES;
    int room = gpu->shared_limit - GEMM_CONTROL_BYTES;
    int with_two = (room - 2 * each) / stage_bytes(config);
    footprint->buffers = with_two < 5 && (room - each) / stage_bytes(config) > with_two ? 1 : 2;
    footprint->shared_bytes = footprint->buffers * each + GEMM_CONTROL_BYTES;
}

static bool fit_wgmma(const gt_gpu *gpu, const gt_gemm_config *config, gt_gemm_footprint *footprint,
                      gt_error *error)
{
    if (config->block_m % 64 != 0)
        return gt_fail(error, "the wgmma kernel takes a multiple of 64 as block_m");
    share_rows(config->block_m, footprint);
    int chunks = config->block_m * config->block_n / (128 * footprint->consumers) / CHUNK_REGISTERS;
    /* A thread has 160 registers beside two other consumers, and otherwise 240. */
    int most_chunks = footprint->consumers == 3 ? 8 : 14;
    if (chunks > most_chunks - (footprint->consumers < 3 ? 2 : 0))
        return gt_fail(error, "the sums of a %d x %d tile do not fit in registers", config->block_m,
                       config->block_n);
    choose_buffers(gpu, config, footprint);
    footprint->held_chunks =
        (int)gt_smaller(most_chunks - chunks, chunks - gt_smaller(chunks, footprint->buffers));
    /* An even number of boxes reads C in runs of at least 256 bytes. */
    int boxes = boxes_in_a_stage(config);
    footprint->piece_boxes = boxes > 1 ? boxes / 2 * 2 : 1;
    return true;
}

static bool fit_skinny(const gt_gemm_config *config, gt_gemm_footprint *footprint, gt_error *error)
{
    if (config->block_m > 64 || !power_of_two(config->block_m) || config->block_n % 64 != 0 ||
        config->cluster_n > 1)
        return gt_fail(error, "the skinny kernel takes 16, 32 or 64 as block_m, a multiple of 64 "
                              "as block_n, and 1 as cluster_n");
    share_rows(config->block_n, footprint);
    footprint->piece_boxes = config->block_n / GEMM_CHUNK_COLUMNS;
    footprint->shared_bytes = GEMM_CONTROL_BYTES;
    if (boxes_in_a_stage(config) < footprint->piece_boxes)
        return gt_fail(error, "the skinny kernel needs more block_k_bytes for C to fit in a stage");
    return true;
}

static bool fit_mma(const gt_gemm_config *config, gt_gemm_footprint *footprint, gt_error *error)
{
    if (config->block_m > 128 || !power_of_two(config->block_m) || config->block_n % 64 != 0)
        return gt_fail(error, "the mma kernel takes a power of two up to 128 as block_m, and a "
                              "multiple of 64 as block_n");
    if (config->cluster_m * config->cluster_n > 1)
        return gt_fail(error, "the mma kernel has no clusters");
    footprint->threads = config->block_m == 128 ? 256 : 128;
    return true;
}

static bool fit_tiles(const gt_gpu *gpu, const gt_gemm_config *config, gt_gemm_footprint *footprint,
                      gt_error *error)
{
    if (config->kernel == GT_GEMM_MMA)
        return fit_mma(config, footprint, error);
    if (gpu->capability != 90)
        return gt_fail(error, "the %s kernel needs Hopper; on %s use mma",
                       kernel_names[config->kernel], gpu->arch);
    int cluster = config->cluster_m * config->cluster_n;
    if (cluster == 3 || cluster > 4)
        return gt_fail(error, "cluster_m * cluster_n must be 1, 2 or 4");
    return config->kernel == GT_GEMM_SKINNY ? fit_skinny(config, footprint, error)
                                            : fit_wgmma(gpu, config, footprint, error);
}

bool gt_gemm_fit(const gt_gpu *gpu, const gt_gemm_config *config, gt_gemm_footprint *footprint,
                 gt_error *error)
{
    *footprint = (gt_gemm_footprint){0};
    if (!fit_tiles(gpu, config, footprint, error))
        return false;
    if (config->stages < 2)
        return gt_fail(error, "stages must be at least 2");
    int room = gpu->shared_limit - footprint->shared_bytes;
    int most = config->kernel == GT_GEMM_MMA ? GEMM_MMA_MAX_STAGES : GEMM_MAX_STAGES;
    footprint->stages =
        (int)gt_smaller(gt_smaller(config->stages, most), room / stage_bytes(config));
    if (footprint->stages < 2)
        return gt_fail(error, "two stages of %d KiB do not fit in %d KiB of shared memory",
                       stage_bytes(config) / 1024, room / 1024);
    footprint->shared_bytes += footprint->stages * stage_bytes(config);
    return true;
}
