#include "kernels/ops/attention/settings.h"

#include "kernels/cuda/options.h"
#include "kernels/ops/attention/arguments.h"
#include "schema/util/text.h"

enum { MAX_BATCH = 1 << 20, MAX_HEADS = 1 << 16 };

static const char *const kernel_names[] = {"wgmma", "mma", NULL};
static const char *const order_names[] = {"heads", "paired", "tapered", "longest", NULL};

static const gt_number axes[] = {
    {"seq", offsetof(gt_attention_shape, seq), 1, GT_ATTENTION_MAX_SEQ},
    {"batch", offsetof(gt_attention_shape, batch), 1, MAX_BATCH},
    {"heads", offsetof(gt_attention_shape, heads), 1, MAX_HEADS},
    {"head_dim", offsetof(gt_attention_shape, head_dim), 64, 128},
};

static const gt_number optional_axes[] = {
    {"kv_seq", offsetof(gt_attention_shape, kv_seq), 1, GT_ATTENTION_MAX_SEQ},
    {"kv_heads", offsetof(gt_attention_shape, kv_heads), 1, MAX_HEADS},
};

static const gt_number numbers[] = {
    {"block_m", offsetof(gt_attention_config, block_m), 64, 256},
    {"block_n", offsetof(gt_attention_config, block_n), 16, 256},
    {"stages", offsetof(gt_attention_config, stages), 1, ATTENTION_MAX_STAGES},
    {"query_stages", offsetof(gt_attention_config, query_stages), 1, ATTENTION_MAX_QUERY_STAGES},
    {"cluster", offsetof(gt_attention_config, cluster), 1, 2},
};

static bool is_given(const gt_shape *fields, const char *axis)
{
    return gt_fields_get(fields, axis) && gt_fields_int(fields, axis, -1) != 0;
}

bool gt_attention_read_shape(const gt_shape *fields, gt_attention_shape *shape, gt_error *error)
{
    static const char *const names[] = {"seq",      "kv_seq", "batch", "heads", "kv_heads",
                                        "head_dim", "causal", "dtype", NULL};
    *shape = (gt_attention_shape){0};
    if (!gt_check_axes(fields, "attention", names, error))
        return false;
    int64_t head_dim = gt_fields_int(fields, "head_dim", 0);
    if (head_dim != 64 && head_dim != 128)
        return gt_fail(error, "head_dim must be 64 or 128");
    if (!gt_read_numbers(fields, "", axes, GT_COUNT(axes), shape, error))
        return false;
    shape->kv_heads = shape->heads;
    for (const gt_number *n = optional_axes; n < optional_axes + GT_COUNT(optional_axes); n++)
        if (is_given(fields, n->name) && !gt_read_numbers(fields, "", n, 1, shape, error))
            return false;
    if (is_given(fields, "causal") && !gt_read_flag(fields, "causal", &shape->causal, error))
        return false;
    if (shape->heads % shape->kv_heads != 0)
        return gt_fail(error, "kv_heads must divide heads, which is %d", shape->heads);
    if ((int64_t)shape->batch * shape->heads * ((shape->seq + 63) / 64) > GT_ATTENTION_MAX_TILES)
        return gt_fail(error, "batch * heads * ceil(seq / 64) must be at most %d",
                       GT_ATTENTION_MAX_TILES);
    int dtype = gt_read_dtype(fields, (const char *const[]){"bf16", "fp16", NULL}, error);
    shape->bf16 = dtype == 0;
    return dtype >= 0;
}

bool gt_attention_read_config(const gt_config *fields, gt_attention_config *config, gt_error *error)
{
    int kernel = gt_read_choice(fields, "kernel", kernel_names, error);
    int order = kernel < 0 ? -1 : gt_read_choice(fields, "order", order_names, error);
    if (order < 0)
        return false;
    *config = (gt_attention_config){.mma = kernel == 1, .order = (gt_attention_order)order};
    return gt_read_numbers(fields, "", numbers, GT_COUNT(numbers), config, error) &&
           gt_read_flag(fields, "overlap", &config->overlap, error) &&
           gt_read_flag(fields, "pingpong", &config->pingpong, error) &&
           gt_read_flag(fields, "query_registers", &config->query_registers, error);
}

void gt_attention_write_config(const gt_attention_config *config, gt_config *fields)
{
    fields->count = 0;
    gt_write_choice("kernel", kernel_names[config->mma], fields);
    gt_write_choice("order", order_names[config->order], fields);
    gt_write_numbers(config, "", numbers, GT_COUNT(numbers), fields);
    gt_fields_set(fields, "overlap", gt_value_bool(config->overlap), NULL);
    gt_fields_set(fields, "pingpong", gt_value_bool(config->pingpong), NULL);
    gt_fields_set(fields, "query_registers", gt_value_bool(config->query_registers), NULL);
}

int gt_attention_shared_bytes(int head_dim, const gt_attention_config *config)
{
    int rows = config->query_stages * config->block_m + config->stages * config->block_n;
    return 2 * head_dim * rows + (config->mma ? 0 : (int)sizeof(attention_scratch));
}

static bool fit_mma(int head_dim, const gt_attention_config *c, gt_error *error)
{
    if (c->overlap || c->pingpong || c->query_registers || c->cluster > 1 || c->query_stages > 1)
        return gt_fail(error,
                       "the mma kernel takes overlap, pingpong and query_registers as false, "
                       "and cluster and query_stages as 1");
    if (c->stages < 2 || c->stages > ATTENTION_MMA_MAX_STAGES)
        return gt_fail(error, "the mma kernel takes 2 to %d stages", ATTENTION_MMA_MAX_STAGES);
    if (c->block_m * (head_dim + c->block_n) > 192 * 128)
        return gt_fail(error, "the mma kernel has no registers for a tile of %d x %d", c->block_m,
                       c->block_n);
    return true;
}

static bool fit_wgmma(const gt_gpu *gpu, int head_dim, const gt_attention_config *c,
                      gt_error *error)
{
    /* What a thread has for operands with one to four warpgroups, less what the rest needs. */
    static const int registers[] = {208, 208, 128, 80};
    if (gpu->capability != 90)
        return gt_fail(error, "the wgmma kernel needs Hopper; on %s use mma", gpu->arch);
    if (c->stages < 3 || c->query_stages < 2)
        return gt_fail(error, "the wgmma kernel needs at least 3 stages and 2 query_stages");
    if (c->pingpong && c->block_m == 64)
        return gt_fail(error, "pingpong needs two warpgroups, so a block_m of at least 128");
    int needed = (head_dim + c->block_n) / 2 + c->overlap * c->block_n / 4 +
                 c->query_registers * head_dim / 4;
    if (needed > registers[c->block_m / 64 - 1])
        return gt_fail(error, "the operands need %d registers, and block_m=%d leaves %d", needed,
                       c->block_m, registers[c->block_m / 64 - 1]);
    return true;
}

bool gt_attention_fit(const gt_gpu *gpu, int head_dim, const gt_attention_config *config,
                      gt_error *error)
{
    if (config->block_n < 32)
        return gt_fail(error, "block_n must be at least 32");
    if (!(config->mma ? fit_mma(head_dim, config, error) : fit_wgmma(gpu, head_dim, config, error)))
        return false;
    int bytes = gt_attention_shared_bytes(head_dim, config);
    return bytes <= gpu->shared_limit ||
           gt_fail(error, "stages of %d KiB in all do not fit in %d KiB of shared memory",
                   (bytes + 1023) / 1024, gpu->shared_limit / 1024);
}
