#include <string.h>

#include "kernels/launch/entry.h"
#include "kernels/ops/fused_moe/design.h"
#include "kernels/ops/fused_moe/launch.h"
#include "kernels/ops/fused_moe/packing.h"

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

static gt_moe_shape shape_of(const gputune_plan *plan)
{
    gt_moe_setup setup;
    memcpy(&setup, plan->plan.settings, sizeof setup);
    return setup.shape;
}

size_t gputune_fused_moe_packed_bytes(const gputune_plan *plan, int matrix)
{
    if (!plan || plan->op != &gt_fused_moe ||
        (matrix != GPUTUNE_MOE_GATE_UP && matrix != GPUTUNE_MOE_DOWN))
        return 0;
    gt_moe_shape shape = shape_of(plan);
    return shape.codes ? gt_moe_matrix_bytes(&shape, matrix == GPUTUNE_MOE_GATE_UP) : 0;
}

int gputune_fused_moe_pack(const gputune_plan *plan, const gputune_moe_pack_args *args,
                           void *stream)
{
    int refusal = gt_entry_enter(plan, &gt_fused_moe, args, SIZE_MAX);
    if (refusal)
        return refusal;
    gt_moe_shape shape = shape_of(plan);
    CUfunction kernel = plan->plan.kernels[plan->plan.kernel_count - 1].function;
    return gt_entry_leave(gt_moe_pack(&shape, kernel, args, stream, &gt_last_error));
}
