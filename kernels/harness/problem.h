/* What a built-in op adds to its launch code so that the runner can check and time it. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/harness/harness.h"

/* `state` is `state_bytes` of zeros at first. The harness's workspace fits every plan passed in. */
typedef struct {
    const gt_cuda_op *op;
    size_t state_bytes;
    /* Makes operands and the expected output, and sets `flops` and `bytes`. */
    gt_why (*prepare)(void *state, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error);
    /* Queues the op once, without waiting. */
    gt_why (*launch)(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error);
    gt_why (*check)(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error);
    /* A sample is the mean over this many launches, each timed alone. */
    int timed_inputs;
} gt_cuda_problem;
