// What lies between the two products.
#pragma once

#include "kernels/ops/fused_moe/weights.cuh"

// x * sigmoid(t). The special-function units bound the epilogue. The hardware's tanh takes them
// once, not twice, and its error of 2^-11 is lost in bf16's rounding, though not in fp16's.
DEVICE float swish(float x, float t)
{
    float y;
#if DTYPE_BF16
    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(0.5f * t));
    return fmaf(0.5f * x, y, 0.5f * x);
#else
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(-1.442695041f * t));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1.0f + y));
    return x * y;
#endif
}

DEVICE float activate_gated(const moe_product &product, float gate, float up)
{
    if (ACTIVATION == MOE_SILU_CLAMP || ACTIVATION == MOE_SWIGLU_OAI) {
        gate = fminf(gate, product.limit);
        up = fminf(fmaxf(up, -product.limit), product.limit);
    }
    switch (ACTIVATION) {
    case MOE_GELU:
        return 0.5f * gate * (1 + erff(0.707106781f * gate)) * up;
    case MOE_GELU_TANH:
        return swish(gate, gate * (1.595769122f + 0.071354816f * gate * gate)) * up;
    case MOE_SWIGLU_OAI:
        return swish(gate, product.alpha * gate) * (up + 1);
    default:
        return swish(gate, gate) * up;
    }
}

// The down product has no activation.
template <bool IS_UP = UP> DEVICE float activate_ungated(float x)
{
    return IS_UP ? fmaxf(x, 0) * fmaxf(x, 0) : x;
}
