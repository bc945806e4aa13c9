/* Plans and launches gemm_add. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/launch/gputune_kernels.h"

extern const gt_cuda_op gt_gemm_add;

/* Queues the product on `stream`. Allocates nothing and never synchronises. */
gt_why gt_gemm_launch(const gt_plan *plan, const gputune_gemm_add_args *args, void *workspace,
                      CUstream stream, gt_error *error);
