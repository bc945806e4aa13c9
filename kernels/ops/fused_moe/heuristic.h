/* Default configs for fused_moe, and others worth trying. */
#pragma once

#include "kernels/ops/fused_moe/settings.h"

/* Writes the default first. Returns how many there are, or 0 and why none can run. */
int gt_moe_candidates(const gt_gpu *gpu, const gt_moe_shape *shape, gt_moe_config *configs,
                      int capacity, gt_error *error);

gt_why gt_moe_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                      gt_error *error);
