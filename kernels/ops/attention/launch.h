/* Plans and launches attention. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/launch/gputune_kernels.h"

extern const gt_cuda_op gt_attention;

/* Queues the op on `stream`. Allocates nothing and never synchronises. */
gt_why gt_attention_launch(const gt_plan *plan, const gputune_attention_args *args, CUstream stream,
                           gt_error *error);
