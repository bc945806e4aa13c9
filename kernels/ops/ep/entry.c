#include "kernels/launch/entry.h"
#include "kernels/ops/ep/launch.h"

int gputune_ep_dispatch(const gputune_plan *plan, const gputune_ep_args *args, void *workspace,
                        size_t workspace_bytes, void *stream)
{
    (void)workspace;
    int refusal = gt_entry_enter(plan, &gt_ep_dispatch, args, workspace_bytes);
    return refusal ? refusal
                   : gt_entry_leave(gt_ep_launch(&plan->plan, args, stream, &gt_last_error));
}

int gputune_ep_combine(const gputune_plan *plan, const gputune_ep_args *args, void *workspace,
                       size_t workspace_bytes, void *stream)
{
    (void)workspace;
    int refusal = gt_entry_enter(plan, &gt_ep_combine, args, workspace_bytes);
    return refusal ? refusal
                   : gt_entry_leave(gt_ep_launch(&plan->plan, args, stream, &gt_last_error));
}
