/* Plans and launches ep_dispatch and ep_combine. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/launch/gputune_kernels.h"

extern const gt_cuda_op gt_ep_dispatch;
extern const gt_cuda_op gt_ep_combine;

/* Queues the plan's op on `stream`. Allocates nothing and never synchronises. In loopback, `args`
 * has an entry for each rank. */
gt_why gt_ep_launch(const gt_plan *plan, const gputune_ep_args *args, CUstream stream,
                    gt_error *error);
