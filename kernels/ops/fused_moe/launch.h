/* Plans and launches fused_moe. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/launch/gputune_kernels.h"

extern const gt_cuda_op gt_fused_moe;

/* Queues the layer on `stream`. Allocates nothing and never synchronises. */
gt_why gt_moe_launch(const gt_plan *plan, const gputune_fused_moe_ex_args *args, void *workspace,
                     CUstream stream, gt_error *error);
