// Random 4-bit weights, as a checkpoint holds them. Macros: DTYPE_BF16 and CODES.
#include "kernels/device/numeric.cuh"
#include "kernels/device/random.cuh"
#include "kernels/ops/fused_moe/packed_layout.h"

// Every code is as likely as any other. `mask` and `fill` apply to each word.
extern "C" __global__ void fill_nibbles(u32 *words, u64 count, int seed, u32 mask, u32 fill)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = (random_bits(seed, i) & mask) | fill;
}

// Far enough apart that taking a neighbour's is a gross error.
extern "C" __global__ void fill_group_scales(void *scales, u64 count, int seed, float typical)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float scale = typical * exp2f(0.6f * bell(random_bits(seed, i)));
        u32 bits = __float_as_uint(scale);
        if (CODES == MOE_INT4)
            static_cast<element *>(scales)[i] = pack(scale, 0);
        else
            static_cast<unsigned char *>(scales)[i] =
                CODES == MOE_MXFP4 ? (bits + (1 << 22)) >> 23 : (bits >> 20) - (120 << 3);
    }
}
