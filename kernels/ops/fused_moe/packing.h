/* The host's side of packing 4-bit weights. */
#pragma once

#include "kernels/cuda/modules.h"
#include "kernels/launch/gputune_kernels.h"
#include "kernels/ops/fused_moe/shape.h"

static inline int gt_moe_panel_bytes(const gt_moe_shape *shape)
{
    return MOE_PANEL_BYTES(shape->codes, shape->group, shape->zero_points);
}

size_t gt_moe_strip_bytes(const gt_moe_shape *shape, bool up);
/* Of one expert's matrix, in any format. */
size_t gt_moe_matrix_bytes(const gt_moe_shape *shape, bool up);

/* `kernel` is pack.cu's, for this shape. */
gt_why gt_moe_pack(const gt_moe_shape *shape, CUfunction kernel, const gputune_moe_pack_args *args,
                   CUstream stream, gt_error *error);
