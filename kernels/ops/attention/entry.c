#include "kernels/launch/entry.h"
#include "kernels/ops/attention/launch.h"

int gputune_attention(const gputune_plan *plan, const gputune_attention_args *args, void *workspace,
                      size_t workspace_bytes, void *stream)
{
    (void)workspace;
    int refusal = gt_entry_enter(plan, &gt_attention, args, workspace_bytes);
    return refusal ? refusal
                   : gt_entry_leave(gt_attention_launch(&plan->plan, args, stream, &gt_last_error));
}
