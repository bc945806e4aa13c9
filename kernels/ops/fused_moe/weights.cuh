// Where a product finds a feature's weight rows, and the scales and biases that go with them.
//
// Macros: UP (1 for the up product), ACTIVATION (a moe_activation) and BIAS. A kernel that runs
// both products is compiled as the up product, and gives IS_UP for the other.
#pragma once

#include "kernels/ops/fused_moe/panel.cuh"

template <bool IS_UP> constexpr bool HAS_GATE = IS_UP &&ACTIVATION != MOE_RELU2;
constexpr bool GATED = HAS_GATE<UP>;

// Counted through all experts. `half` is 0 for the gate, or if there is none, and 1 for up.
template <bool IS_UP = UP>
DEVICE int weight_row(const moe_product &product, int expert, int feature, int half)
{
    if (!HAS_GATE<IS_UP>)
        return expert * product.features + feature;
    if (ACTIVATION == MOE_SWIGLU_OAI)
        return 2 * (expert * product.features + feature) + half;
    return (2 * expert + half) * product.features + feature;
}

DEVICE int scale_groups(const moe_product &product)
{
    return ceil_div(product.depth, GROUP / 2);
}

// The first of a row's block scales.
DEVICE const float *block_scales(const moe_product &product, int row)
{
    return product.weight_scales + u64(row / GROUP) * scale_groups(product);
}

// The scale that a whole row shares. Read as constants, these need not wait for an epilogue's
// stores.
DEVICE float row_scale(const moe_product &product, int expert, int row)
{
    if (!FP8 || BLOCK_SCALED)
        return 1;
    return __ldg(product.weight_scales + (SCALING == MOE_PER_CHANNEL ? row : expert));
}

template <bool IS_UP>
constexpr int STRIP_FEATURES = HAS_GATE<IS_UP> ? MOE_STRIP_ROWS / 2 : MOE_STRIP_ROWS;

// The strip of packed weights that has a feature's rows.
template <bool IS_UP = UP>
DEVICE const unsigned char *packed_strip(const moe_product &product, int expert, int feature)
{
    return static_cast<const unsigned char *>(product.weights) +
           u64(u32(expert * product.features + feature) / STRIP_FEATURES<IS_UP>) *
               strip_bytes(product.depth);
}

// As row_scale, for row `index` of a strip.
DEVICE float strip_row_scale(const moe_product &product, const unsigned char *strip, int index)
{
    const unsigned char *end = strip + strip_bytes(product.depth);
    return FP4 ? __ldg(reinterpret_cast<const float *>(end) - MOE_STRIP_ROWS + index) : 1;
}

DEVICE float row_bias(const moe_product &product, int row)
{
    return BIAS ? to_float(__ldg(static_cast<const element *>(product.bias) + row)) : 0;
}
