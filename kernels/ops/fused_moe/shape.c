#include "kernels/ops/fused_moe/shape.h"

#include "kernels/cuda/options.h"
#include "schema/util/text.h"

/* The limits keep slot, tile and piece indices within 32 bits. op.json repeats them. */
static const gt_number sizes[] = {
    {"tokens", offsetof(gt_moe_shape, tokens), 1, 1 << 20},
    {"experts", offsetof(gt_moe_shape, experts), 1, 1024},
    {"topk", offsetof(gt_moe_shape, topk), 1, 32},
    {"hidden", offsetof(gt_moe_shape, hidden), 8, 1 << 17},
    {"intermediate", offsetof(gt_moe_shape, intermediate), 8, 1 << 17},
};
static const gt_number global_experts = {"global_experts", offsetof(gt_moe_shape, global_experts),
                                         1, 1 << 16};

/* The first choice is the default. */
static int read_choice(const gt_shape *fields, const char *name, const char *const *choices,
                       gt_error *error)
{
    return gt_fields_get(fields, name) ? gt_read_choice(fields, name, choices, error) : 0;
}

static bool read_flag(const gt_shape *fields, const char *name, bool *flag, gt_error *error)
{
    return !gt_fields_get(fields, name) || gt_read_flag(fields, name, flag, error);
}

static bool read_experts(const gt_shape *fields, gt_moe_shape *shape, gt_error *error)
{
    const gt_value *global = gt_fields_get(fields, global_experts.name);
    if (global && (global->kind != GT_INT || global->number != 0) &&
        !gt_read_numbers(fields, "", &global_experts, 1, shape, error))
        return false;
    if (shape->experts > gt_moe_choices(shape))
        return gt_fail(error, "global_experts must be 0, or at least experts, which is %d",
                       shape->experts);
    if (shape->topk > gt_moe_choices(shape))
        return gt_fail(error, "topk must be at most %s, which is %d",
                       shape->global_experts ? "global_experts" : "experts", gt_moe_choices(shape));
    return true;
}

static bool read_activation(const gt_shape *fields, gt_moe_shape *shape, gt_error *error)
{
    static const char *const names[] = {[MOE_SILU] = "silu",
                                        [MOE_GELU] = "gelu",
                                        [MOE_GELU_TANH] = "gelu_tanh",
                                        [MOE_RELU2] = "relu2",
                                        [MOE_SILU_CLAMP] = "silu_clamp",
                                        [MOE_SWIGLU_OAI] = "swiglu_oai",
                                        NULL};
    int index = read_choice(fields, "activation", names, error);
    if (index < 0)
        return false;
    shape->activation = (moe_activation)index;
    return read_flag(fields, "bias", &shape->bias, error) &&
           read_flag(fields, "weight_on_input", &shape->weight_on_input, error);
}

static bool read_quantisation(const gt_shape *fields, gt_moe_shape *shape, gt_error *error)
{
    static const struct {
        const char *name;
        moe_scaling scaling;
        moe_codes codes;
        int group;
        int unit; /* of hidden and intermediate; 0 for no rule */
    } formats[] = {{"none", MOE_UNSCALED, MOE_NOT_PACKED, 128, 0},
                   {"fp8_block128", MOE_PER_BLOCK, MOE_NOT_PACKED, 128, 128},
                   {"fp8_block64", MOE_PER_BLOCK, MOE_NOT_PACKED, 64, 64},
                   {"fp8_block32", MOE_PER_BLOCK, MOE_NOT_PACKED, 32, 32},
                   {"fp8_tensor", MOE_PER_TENSOR, MOE_NOT_PACKED, 128, 32},
                   {"fp8_static", MOE_STATIC, MOE_NOT_PACKED, 128, 32},
                   {"fp8_channel", MOE_PER_CHANNEL, MOE_NOT_PACKED, 128, 32},
                   {"mxfp4", MOE_UNSCALED, MOE_MXFP4, 32, MOE_PANEL_DEPTH},
                   {"nvfp4", MOE_UNSCALED, MOE_NVFP4, 16, MOE_PANEL_DEPTH},
                   {"int4_group32", MOE_UNSCALED, MOE_INT4, 32, MOE_PANEL_DEPTH},
                   {"int4_group64", MOE_UNSCALED, MOE_INT4, 64, MOE_PANEL_DEPTH},
                   {"int4_group128", MOE_UNSCALED, MOE_INT4, 128, 128}};
    const char *names[GT_COUNT(formats) + 1] = {0};
    for (size_t i = 0; i < GT_COUNT(formats); i++)
        names[i] = formats[i].name;
    int index = read_choice(fields, "quant", names, error);
    if (index < 0 || !read_flag(fields, "e8m0", &shape->e8m0, error) ||
        !read_flag(fields, "zero_points", &shape->zero_points, error))
        return false;
    shape->scaling = formats[index].scaling;
    shape->codes = formats[index].codes;
    shape->group = formats[index].group;
    int unit = formats[index].unit;
    if (unit && (shape->hidden % unit != 0 || shape->intermediate % unit != 0))
        return gt_fail(error, "with quant=%s, hidden and intermediate must be multiples of %d",
                       names[index], unit);
    if (shape->zero_points && shape->codes != MOE_INT4)
        return gt_fail(error, "zero_points applies only to int4");
    return shape->scaling == MOE_PER_BLOCK || !shape->e8m0 ||
           gt_fail(error, "e8m0 applies only to block scales");
}

bool gt_moe_read_shape(const gt_shape *fields, gt_moe_shape *shape, gt_error *error)
{
    static const char *const names[] = {"tokens",          "experts",        "topk",       "hidden",
                                        "intermediate",    "dtype",          "activation", "bias",
                                        "weight_on_input", "global_experts", "quant",      "e8m0",
                                        "zero_points",     "any_order",      NULL};
    *shape = (gt_moe_shape){0};
    if (!gt_check_axes(fields, "fused_moe", names, error) ||
        !gt_read_numbers(fields, "", sizes, GT_COUNT(sizes), shape, error) ||
        !read_experts(fields, shape, error) || !read_activation(fields, shape, error) ||
        !read_quantisation(fields, shape, error) ||
        !read_flag(fields, "any_order", &shape->any_order, error))
        return false;
    int dtype = gt_read_dtype(fields, (const char *const[]){"bf16", "fp16", NULL}, error);
    shape->bf16 = dtype == 0;
    return dtype >= 0;
}
