/* Random weights for fused_moe, in the shape's format. */
#pragma once

#include "kernels/harness/harness.h"
#include "kernels/ops/fused_moe/shape.h"

/* One product's matrices. */
typedef struct {
    void *values, *scales, *bias;
    void *zero_points, *global_scales; /* in 4 bits, where `values` are a checkpoint's codes */
    void *packed;                      /* what the op reads then */
} gt_moe_weights;

/* The product then multiplies the deviation of its input by about `gain`. */
gt_why gt_moe_weights_make(gt_harness *harness, const gt_moe_shape *shape, bool up, double gain,
                           gt_moe_weights *weights, gt_error *error);
