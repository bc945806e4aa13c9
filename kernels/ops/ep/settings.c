#include "kernels/ops/ep/settings.h"

#include "kernels/cuda/options.h"
#include "kernels/ops/ep/arguments.h"
#include "schema/util/text.h"

enum { MAX_HIDDEN = 1 << 16, MAX_EXPERTS = 1 << 16, MAX_TOPK = 32, MAX_BLOCKS = 1 << 16 };

static const char *const transfer_names[] = {"pull", "push", NULL};

static const gt_number axes[] = {
    {"tokens", offsetof(gt_ep_shape, tokens), 1, GT_EP_MAX_TOKENS},
    {"hidden", offsetof(gt_ep_shape, hidden), 1, MAX_HIDDEN},
    {"experts", offsetof(gt_ep_shape, experts), 1, MAX_EXPERTS},
    {"topk", offsetof(gt_ep_shape, topk), 1, MAX_TOPK},
};

static const gt_number numbers[] = {
    {"blocks", offsetof(gt_ep_config, blocks), 1, MAX_BLOCKS},
    {"warps", offsetof(gt_ep_config, warps), 1, EP_MAX_WARPS},
    {"unroll", offsetof(gt_ep_config, unroll), 1, 8},
};

/* The first choice is the default. */
static int read_optional(const gt_shape *fields, const char *axis, const char *const *choices,
                         gt_error *error)
{
    return gt_fields_get(fields, axis) ? gt_read_choice(fields, axis, choices, error) : 0;
}

static bool read_formats(const gt_shape *fields, gt_ep_shape *shape, gt_error *error)
{
    static const char *const dtypes[][4] = {{"bf16", "fp8_e4m3", "fp4", NULL}, {"bf16", NULL}};
    static const char *const quants[][3] = {{"none", NULL}, {"none", "fp8", NULL}};
    int dtype = gt_read_dtype(fields, dtypes[shape->phase], error);
    int quant = dtype < 0 ? -1 : read_optional(fields, "quant", quants[shape->phase], error);
    if (quant < 0)
        return false;
    shape->element_bits = 16 >> dtype;
    shape->wire_fp8 = quant == 1;
    int per_vector = 128 / shape->element_bits;
    return shape->hidden % per_vector == 0 ||
           gt_fail(error, "hidden must be a multiple of %d in %s, not %d", per_vector,
                   dtypes[shape->phase][dtype], shape->hidden);
}

bool gt_ep_read_shape(gt_ep_phase phase, const gt_shape *fields, gt_ep_shape *shape,
                      gt_error *error)
{
    static const char *const names[] = {"tokens",   "hidden", "experts", "topk", "ep_size",
                                        "topology", "dtype",  "quant",   NULL};
    *shape = (gt_ep_shape){.phase = phase};
    if (!gt_check_axes(fields, phase == GT_EP_DISPATCH ? "ep_dispatch" : "ep_combine", names,
                       error) ||
        !gt_read_numbers(fields, "", axes, GT_COUNT(axes), shape, error))
        return false;
    int64_t ranks = gt_fields_int(fields, "ep_size", 0);
    if (ranks != 2 && ranks != 4 && ranks != 8)
        return gt_fail(error, "ep_size must be 2, 4 or 8");
    shape->ranks = (int)ranks;
    if (shape->experts % shape->ranks != 0)
        return gt_fail(error, "experts must be a multiple of ep_size, which is %d", shape->ranks);
    if (shape->topk > shape->experts)
        return gt_fail(error, "topk must be at most experts, which is %d", shape->experts);
    int topology =
        read_optional(fields, "topology", (const char *const[]){"p2p", "loopback", NULL}, error);
    shape->loopback = topology == 1;
    return topology >= 0 && read_formats(fields, shape, error);
}

int gt_ep_max_unroll(const gt_ep_shape *shape)
{
    if (shape->phase == GT_EP_DISPATCH)
        return 8;
    return shape->ranks == 8 && !shape->wire_fp8 ? 2 : 4;
}

bool gt_ep_read_config(const gt_ep_shape *shape, const gt_config *fields, gt_ep_config *config,
                       gt_error *error)
{
    *config = (gt_ep_config){0};
    if (!gt_read_numbers(fields, "", numbers, GT_COUNT(numbers), config, error) ||
        !gt_read_flag(fields, "overlap", &config->overlap, error) ||
        !gt_read_flag(fields, "stream_loads", &config->stream_loads, error) ||
        !gt_read_flag(fields, "stream_stores", &config->stream_stores, error))
        return false;
    if (config->unroll > gt_ep_max_unroll(shape))
        return gt_fail(error, "unroll must be at most %d at this shape, for want of registers",
                       gt_ep_max_unroll(shape));
    if (shape->phase == GT_EP_DISPATCH)
        return true;
    int transfer = gt_read_choice(fields, "transfer", transfer_names, error);
    config->push = transfer == 1;
    if (transfer == 0 && shape->wire_fp8)
        return gt_fail(error, "quant=fp8 needs transfer=push, as the sender makes the cast");
    return transfer >= 0;
}

void gt_ep_write_config(gt_ep_phase phase, const gt_ep_config *config, gt_config *fields)
{
    fields->count = 0;
    gt_write_numbers(config, "", numbers, GT_COUNT(numbers), fields);
    gt_fields_set(fields, "overlap", gt_value_bool(config->overlap), NULL);
    gt_fields_set(fields, "stream_loads", gt_value_bool(config->stream_loads), NULL);
    gt_fields_set(fields, "stream_stores", gt_value_bool(config->stream_stores), NULL);
    if (phase == GT_EP_COMBINE)
        gt_write_choice("transfer", transfer_names[config->push], fields);
}
