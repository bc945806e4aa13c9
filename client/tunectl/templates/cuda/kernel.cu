// y += a * x. THREADS and ITEMS are the parameters in op.json, and arrive as macros.
#include <stdint.h>

__global__ void __launch_bounds__(THREADS)
    axpy(float *__restrict__ y, const float *__restrict__ x, float a, int64_t n)
{
    int64_t first = int64_t(blockIdx.x) * THREADS * ITEMS + threadIdx.x;
    float sums[ITEMS];
    // All loads come before the first store, so that they are in flight together.
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        int64_t i = first + item * THREADS;
        sums[item] = i < n ? y[i] + a * x[i] : 0;
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++)
        if (first + item * THREADS < n)
            y[first + item * THREADS] = sums[item];
}

// Every config is checked against this, so keep it plain. It takes the same arguments.
__global__ void axpy_reference(float *y, const float *x, float a, int64_t n)
{
    int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}
