/* A shape of fused_moe as plain numbers. */
#pragma once

#include "kernels/ops/fused_moe/arguments.h"
#include "kernels/ops/fused_moe/packed_layout.h"
#include "schema/fields.h"

typedef struct {
    int tokens;
    int experts;        /* on this GPU */
    int global_experts; /* 0 without expert parallelism */
    int topk;
    int hidden;
    int intermediate;
    moe_activation activation;
    moe_scaling scaling;
    moe_codes codes;
    int group; /* the side of a scale block, the 4-bit weights that share a scale, or else 128 */
    bool zero_points;
    bool bf16;
    bool e8m0;
    bool bias;
    bool weight_on_input;
    bool any_order; /* of the sum over experts, so results need not repeat bit for bit */
} gt_moe_shape;

/* An axis that has a default in op.json may be left out. */
bool gt_moe_read_shape(const gt_shape *fields, gt_moe_shape *shape, gt_error *error);

static inline bool gt_moe_is_fp8(const gt_moe_shape *shape)
{
    return shape->scaling != MOE_UNSCALED;
}

/* Whether the down product may add its results into the output. */
static inline bool gt_moe_may_add(const gt_moe_shape *shape)
{
    return shape->topk <= MOE_MAX_ADDED_TOPK || shape->any_order;
}

/* Of one expert's first matrix. */
static inline int gt_moe_up_rows(const gt_moe_shape *shape)
{
    return shape->activation == MOE_RELU2 ? shape->intermediate : 2 * shape->intermediate;
}

/* The sizes of one expert's matrix in the up or the down product. */
static inline int gt_moe_rows(const gt_moe_shape *shape, bool up)
{
    return up ? gt_moe_up_rows(shape) : shape->hidden;
}

static inline int gt_moe_depth(const gt_moe_shape *shape, bool up)
{
    return up ? shape->hidden : shape->intermediate;
}

/* How many experts the router chooses from. */
static inline int gt_moe_choices(const gt_moe_shape *shape)
{
    return shape->global_experts ? shape->global_experts : shape->experts;
}

/* The tokens that an expert gets under even routing. */
static inline double gt_moe_mean_rows(const gt_moe_shape *shape)
{
    return (double)shape->tokens * shape->topk / gt_moe_choices(shape);
}
