// D = C + the partial sums of a split k, always added in the same order.
#include "kernels/device/chain.cuh"
#include "kernels/ops/gemm_add/sums.cuh"

extern "C" __global__ void gemm_sum_splits(const SumQuad *partial, const SumQuad *c, SumQuad *d,
                                           u64 quads, int splits)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        SumQuad total = c[i];
        await_previous_kernel();
#pragma unroll 8
        for (int split = 0; split < splits; split++) {
            SumQuad part = __ldcg(partial + split * quads + i);
            total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
        }
        d[i] = total;
    }
}
