/* The config that fused_moe runs untuned, and others that often win. */
#pragma once

#include "kernels/cuda/plan.h"

/* See gt_cuda_op.suggest. */
gt_why gt_moe_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                      gt_error *error);
