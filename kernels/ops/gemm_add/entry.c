#include "kernels/launch/entry.h"
#include "kernels/ops/gemm_add/launch.h"

int gputune_gemm_add(const gputune_plan *plan, const gputune_gemm_add_args *args, void *workspace,
                     size_t workspace_bytes, void *stream)
{
    int refusal = gt_entry_enter(plan, &gt_gemm_add, args, workspace_bytes);
    return refusal ? refusal
                   : gt_entry_leave(
                         gt_gemm_launch(&plan->plan, args, workspace, stream, &gt_last_error));
}
