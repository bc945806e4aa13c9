/* What a built-in op adds to its launch code so that the runner can check and time it. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/runner/backend.h"
#include "kernels/runner/cuda/rig.h"

/* `state` is `state_bytes` of zeros at first. The rig's workspace fits every plan passed in. */
typedef struct {
    const gt_cuda_op *op;
    size_t state_bytes;
    /* Makes operands and the expected output, and sets `flops` and `bytes`. */
    gt_why (*prepare)(void *state, gt_rig *rig, const gt_shape *shape, gt_prepared *prepared,
                      gt_error *error);
    /* Queues the op once, without waiting. */
    gt_why (*launch)(void *state, gt_rig *rig, const gt_plan *plan, gt_error *error);
    gt_why (*check)(void *state, gt_rig *rig, const gt_plan *plan, gt_error *error);
} gt_cuda_problem;

extern const gt_cuda_problem gt_attention_problem;
extern const gt_cuda_problem gt_ep_combine_problem;
extern const gt_cuda_problem gt_ep_dispatch_problem;
extern const gt_cuda_problem gt_fused_moe_problem;
extern const gt_cuda_problem gt_gemm_add_problem;
