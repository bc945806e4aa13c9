#include "kernels/launch/entry.h"
#include "kernels/ops/fused_moe/launch.h"

int gputune_fused_moe(const gputune_plan *plan, const gputune_fused_moe_args *args, void *workspace,
                      size_t workspace_bytes, void *stream)
{
    gputune_fused_moe_ex_args extended = {.size = sizeof extended};
    if (args)
        extended.layer = *args;
    return gputune_fused_moe_ex(plan, args ? &extended : NULL, workspace, workspace_bytes, stream);
}

int gputune_fused_moe_ex(const gputune_plan *plan, const gputune_fused_moe_ex_args *args,
                         void *workspace, size_t workspace_bytes, void *stream)
{
    int refusal = gt_entry_enter(plan, &gt_fused_moe, args, workspace_bytes);
    return refusal ? refusal
                   : gt_entry_leave(
                         gt_moe_launch(&plan->plan, args, workspace, stream, &gt_last_error));
}
