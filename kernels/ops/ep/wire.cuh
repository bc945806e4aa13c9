// Eight bf16 results as they travel: unchanged, or with WIRE_FP8 cast to e4m3.
#pragma once

#include "kernels/device/numeric.cuh"
#include "kernels/ops/ep/e4m3.h"

DEVICE float2 unpack_bf16(u32 pair)
{
    return {to_float(pair), __uint_as_float(pair & 0xffff0000)};
}

#if WIRE_FP8
using Wire = uint2;

DEVICE u32 narrow(u32 bf16_pair)
{
    float2 values = unpack_bf16(bf16_pair);
#if __CUDA_ARCH__ >= 890
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(values.y), "f"(values.x));
    return pair;
#else
    return e4m3_encode(values.x) | e4m3_encode(values.y) << 8;
#endif
}

DEVICE Wire to_wire(uint4 v)
{
    return {narrow(v.x) | narrow(v.y) << 16, narrow(v.z) | narrow(v.w) << 16};
}

// Values 2 * index and 2 * index + 1.
DEVICE float2 pair_from_wire(Wire wire, int index)
{
    unsigned short pair = (index < 2 ? wire.x : wire.y) >> index % 2 * 16;
#if __CUDA_ARCH__ >= 890
    float2 values;
    asm("{ .reg .b32 both; .reg .b16 low, high;"
        "cvt.rn.f16x2.e4m3x2 both, %2;"
        "mov.b32 {low, high}, both;"
        "cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(values.x), "=f"(values.y)
        : "h"(pair));
    return values;
#else
    return {e4m3_decode(pair), e4m3_decode(pair >> 8)};
#endif
}
#else
using Wire = uint4;

DEVICE Wire to_wire(uint4 v)
{
    return v;
}

DEVICE float2 pair_from_wire(Wire wire, int index)
{
    return unpack_bf16(index == 0 ? wire.x : index == 1 ? wire.y : index == 2 ? wire.z : wire.w);
}
#endif
