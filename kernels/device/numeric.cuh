// 16-bit floats without the toolkit's headers, which a node may lack. DTYPE_BF16 picks the type.
#pragma once

#include "kernels/device/basics.cuh"

#if DTYPE_BF16
#define DTYPE_PTX "bf16"
constexpr float UNIT_ROUNDOFF = 0x1p-8f;
#else
#define DTYPE_PTX "f16"
constexpr float UNIT_ROUNDOFF = 0x1p-11f;
#endif

using element = unsigned short;

DEVICE u32 pack(float low, float high)
{
    u32 pair;
    asm("cvt.rn." DTYPE_PTX "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE float to_float(element bits)
{
#if DTYPE_BF16
    return __uint_as_float(u32(bits) << 16);
#else
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#endif
}
