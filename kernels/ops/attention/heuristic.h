/* attention's default config, and others worth trying. */
#pragma once

#include "kernels/cuda/plan.h"

/* As gt_cuda_op's `suggest`. */
gt_why gt_attention_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs,
                            int *count, gt_error *error);
