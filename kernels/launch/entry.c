#include "kernels/launch/entry.h"

_Thread_local gt_error gt_last_error;

int gt_entry_status(gt_why why)
{
    switch (why) {
    case GT_WHY_NONE:
        return GPUTUNE_KERNELS_OK;
    case GT_WHY_INVALID:
        return GPUTUNE_KERNELS_INVALID;
    case GT_WHY_COMPILE:
        return GPUTUNE_KERNELS_COMPILE;
    case GT_WHY_MEMORY:
        return GPUTUNE_KERNELS_MEMORY;
    default:
        return GPUTUNE_KERNELS_CUDA;
    }
}

int gt_entry_enter(const gputune_plan *plan, const gt_cuda_op *op, const void *args,
                   size_t workspace_bytes)
{
    if (!plan || !args || plan->op != op)
        return gt_entry_status(gt_refuse(GT_WHY_INVALID, &gt_last_error,
                                         "gputune_%s needs a plan for %s and its arguments",
                                         op->name, op->name));
    if (workspace_bytes < plan->plan.workspace_bytes)
        return gt_entry_status(gt_refuse(GT_WHY_INVALID, &gt_last_error,
                                         "the workspace has %zu bytes, and this plan needs %zu",
                                         workspace_bytes, plan->plan.workspace_bytes));
    /* The calling thread may have another context, or none yet. */
    CUresult pushed = gt_cu.cuCtxPushCurrent(plan->context);
    return gt_entry_status(gt_cuda_status(pushed, "entering the plan's context", &gt_last_error));
}

int gt_entry_leave(gt_why why)
{
    gt_cu.cuCtxPopCurrent(&(CUcontext){NULL});
    return gt_entry_status(why);
}
