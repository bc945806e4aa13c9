// Random fp8 weights and their scales.
#include "kernels/device/random.cuh"
#include "kernels/ops/fused_moe/problem/reference_arguments.h"

extern "C" __global__ void fill_codes(unsigned short *pairs, u64 count, int seed)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        u64 bits = random_bits(seed, i);
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
            : "=h"(pairs[i])
            : "f"(bell(bits) * MOE_CODE_DEVIATION), "f"(bell(bits >> 32) * MOE_CODE_DEVIATION));
    }
}

// Far enough apart that taking a neighbour's is a gross error.
extern "C" __global__ void fill_scales(float *scales, u64 count, int seed, float typical)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        scales[i] = typical * exp2f(0.4f * bell(random_bits(seed, i)));
}
