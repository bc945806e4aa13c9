/* What the public functions of libgputune-kernels share. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/launch/gputune_kernels.h"

struct gputune_plan {
    const gt_cuda_op *op;
    CUcontext context;
    gt_gpu gpu;
    gt_plan plan;
    gt_modules modules;
    char config[GT_FIELDS_TEXT_SIZE];
};

/* What gputune_kernels_error returns. */
extern _Thread_local gt_error gt_last_error;

/* One of GPUTUNE_KERNELS_*. */
int gt_entry_status(gt_why why);

/* Readies a launch and returns a status. If that is 0, gt_entry_leave must follow. */
int gt_entry_enter(const gputune_plan *plan, const gt_cuda_op *op, const void *args,
                   size_t workspace_bytes);
int gt_entry_leave(gt_why why);
