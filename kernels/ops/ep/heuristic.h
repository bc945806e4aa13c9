/* The default configs of ep_dispatch and ep_combine, and others worth trying. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "schema/fields.h"

gt_why gt_ep_suggest_dispatch(const gt_gpu *gpu, const gt_shape *shape, gt_config *configs,
                              int *count, gt_error *error);
gt_why gt_ep_suggest_combine(const gt_gpu *gpu, const gt_shape *shape, gt_config *configs,
                             int *count, gt_error *error);
