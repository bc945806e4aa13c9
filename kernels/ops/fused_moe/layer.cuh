// The kind of layer that a program is compiled for, and how its ids and routing weights read.
//
// Macros: DTYPE_BF16, SCALING (a moe_scaling), CODES (a moe_codes), GROUP (the values that share a
// scale, or else 128), ZERO_POINTS, and WEIGHS_INPUT (routing weights apply to the experts' input,
// not to their output).
#pragma once

#include "kernels/device/numeric.cuh"
#include "kernels/ops/fused_moe/arguments.h"
#include "kernels/ops/fused_moe/packed_layout.h"

constexpr bool FP8 = SCALING != MOE_UNSCALED;
constexpr bool BLOCK_SCALED = SCALING == MOE_PER_BLOCK;
constexpr bool TENSOR_SCALED = SCALING == MOE_PER_TENSOR || SCALING == MOE_STATIC;
constexpr bool PACKED = CODES != MOE_NOT_PACKED;
constexpr bool FP4 = CODES == MOE_MXFP4 || CODES == MOE_NVFP4;

// -1 if the id names no expert on this GPU.
DEVICE int local_expert(const moe_routing &routing, int id)
{
    if (routing.expert_map)
        id = u32(id) < u32(routing.global_experts) ? routing.expert_map[id] : -1;
    return u32(id) < u32(routing.experts) ? id : -1;
}

// What a slot's result counts for in its token's sum.
DEVICE float output_weight(const moe_routing &routing, float weight)
{
    return WEIGHS_INPUT ? routing.output_scale : weight * routing.output_scale;
}

// The weight in a moe_source is for whichever product applies it.
DEVICE moe_source make_source(const moe_routing &routing, int slot, float weight)
{
    return {slot / routing.topk, WEIGHS_INPUT ? weight : output_weight(routing, weight)};
}
