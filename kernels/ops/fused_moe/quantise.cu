// The passes of an fp8 layer that neither the route kernel nor the up product can take on.
#include "kernels/device/chain.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"

// MOE_MAXIMA blocks each find the largest magnitude in their share of the input.
extern "C" __global__ void __launch_bounds__(MOE_MAXIMA_THREADS) moe_maxima(moe_quantisation job)
{
    extern __shared__ float warp_maxima[];
    await_previous_kernel();
    admit_next_kernel();
    float most =
        block_magnitude(static_cast<const element *>(job.source), u64(job.rows) * (job.depth / 16),
                        warp_maxima, blockIdx.x, MOE_MAXIMA);
    if (threadIdx.x == 0)
        job.maxima[blockIdx.x] = most;
}

extern "C" __global__ void __launch_bounds__(MOE_QUANTISE_THREADS)
    moe_quantise(moe_quantisation job)
{
    constexpr int WARPS = MOE_QUANTISE_THREADS / 32;
    admit_next_kernel();
    await_previous_kernel();
    quantise<float>(job, blockIdx.x * WARPS + warp_index(), gridDim.x * WARPS);
}
