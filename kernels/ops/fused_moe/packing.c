#include "kernels/ops/fused_moe/packing.h"

#include <assert.h>
#include <inttypes.h>

#include "kernels/cuda/operands.h"
#include "schema/util/text.h"

static_assert((int)MOE_FROM_AWQ == GPUTUNE_MOE_SOURCE_AWQ, "the sources are numbered alike");

size_t gt_moe_strip_bytes(const gt_moe_shape *shape, bool up)
{
    return (size_t)gt_moe_depth(shape, up) / MOE_PANEL_DEPTH * gt_moe_panel_bytes(shape) +
           MOE_ROW_SCALE_BYTES(shape->codes);
}

size_t gt_moe_matrix_bytes(const gt_moe_shape *shape, bool up)
{
    size_t rows = gt_moe_rows(shape, up);
    if (shape->codes)
        return rows / MOE_STRIP_ROWS * gt_moe_strip_bytes(shape, up);
    return rows * gt_moe_depth(shape, up) * (gt_moe_is_fp8(shape) ? 1 : 2);
}

static gt_why check_request(const gt_moe_shape *shape, const gputune_moe_pack_args *args,
                            gt_error *error)
{
    GT_TRY(gt_check_arguments_size(args->size, sizeof *args, error));
    if (!shape->codes)
        return gt_refuse(GT_WHY_INVALID, error, "only 4-bit weights are packed");
    if (args->layout != GPUTUNE_MOE_LAYOUT)
        return gt_refuse(GT_WHY_INVALID, error, "this library packs into layout %d, not %d",
                         GPUTUNE_MOE_LAYOUT, args->layout);
    if (args->matrix != GPUTUNE_MOE_GATE_UP && args->matrix != GPUTUNE_MOE_DOWN)
        return gt_refuse(GT_WHY_INVALID, error,
                         "matrix must be GPUTUNE_MOE_GATE_UP or GPUTUNE_MOE_DOWN");
    if (args->source < 0 || args->source > (shape->codes == MOE_INT4 ? MOE_FROM_AWQ : 0))
        return gt_refuse(GT_WHY_INVALID, error,
                         "source must be GPUTUNE_MOE_SOURCE_ROWS or, in int4, GPTQ's or AWQ's");
    if (args->experts < 1 || args->experts > shape->experts)
        return gt_refuse(GT_WHY_INVALID, error, "%" PRId64 " experts: this plan packs 1 to %d",
                         args->experts, shape->experts);
    return GT_WHY_NONE;
}

gt_why gt_moe_pack(const gt_moe_shape *shape, CUfunction kernel, const gputune_moe_pack_args *args,
                   CUstream stream, gt_error *error)
{
    GT_TRY(check_request(shape, args, error));
    const gt_optional_operand arrays[] = {
        {{"codes", args->codes, 4}, true},
        {{"scales", args->scales, MOE_SCALE_BYTES(shape->codes)}, true},
        {{"zero_points", args->zero_points, 4}, shape->zero_points},
        {{"global_scales", args->global_scales, 4}, shape->codes == MOE_NVFP4},
        {{"packed", args->packed, 16}, true}};
    GT_TRY(gt_check_optional_operands(arrays, GT_COUNT(arrays), error));
    bool up = args->matrix == GPUTUNE_MOE_GATE_UP;
    moe_packing job = {args->codes,
                       args->scales,
                       args->zero_points,
                       args->global_scales,
                       args->packed,
                       gt_moe_rows(shape, up),
                       gt_moe_depth(shape, up),
                       (moe_stored_form)args->source,
                       !up || shape->activation == MOE_RELU2 ? MOE_NO_GATE
                       : shape->activation == MOE_SWIGLU_OAI ? MOE_GATE_ALTERNATES
                                                             : MOE_GATE_FIRST};
    gt_grid grid = {.blocks = {job.rows / MOE_STRIP_ROWS, args->experts},
                    .threads = MOE_PACK_THREADS,
                    .shared_bytes = MOE_STRIP_ROWS * sizeof(int)};
    return gt_launch(kernel, grid, (void *[]){&job}, stream, error);
}
