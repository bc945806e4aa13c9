// Random operands, and the comparison with a reference.
#include "kernels/device/numeric.cuh"
#include "kernels/device/random.cuh"

extern "C" __global__ void fill_random(u32 *pairs, u64 count, float deviation, int seed)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        u64 bits = random_bits(seed, i);
        pairs[i] = pack(bell(bits) * deviation, bell(bits >> 32) * deviation);
    }
}

DEVICE float block_sum(float value, float *total)
{
    if (threadIdx.x == 0)
        *total = 0;
    __syncthreads();
    value = warp_sum(value);
    if (lane_index() == 0)
        atomicAdd(total, value);
    __syncthreads();
    return *total;
}

// One block for each row. An op that rounds three times is off by about 0.7 roundoffs of the
// row's RMS. A row passes if its error is within 3 of them overall, and each element's is within
// 8 of its own size plus that RMS. Both tests fail on NaN.
//
// `variances` may be NULL. It adds, for each element, the error that the reference cannot foresee.
extern "C" __global__ void count_close_rows(const element *actual, const float *expected,
                                            const float *variances, int columns, int *passed)
{
    constexpr float ROW_TOLERANCE = 3 * UNIT_ROUNDOFF;
    constexpr float ELEMENT_TOLERANCE = 8 * UNIT_ROUNDOFF;
    extern __shared__ float totals[];
    actual += u64(blockIdx.x) * columns;
    expected += u64(blockIdx.x) * columns;

    float energy = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        energy += expected[i] * expected[i];
    energy = block_sum(energy, totals);
    float rms = sqrtf(energy / columns);

    float error_energy = 0;
    float row_variance = 0;
    bool close = true;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        float error = to_float(actual[i]) - expected[i];
        error_energy += error * error;
        float variance = variances ? variances[u64(blockIdx.x) * columns + i] : 0;
        row_variance += variance;
        close &=
            fabsf(error) <= ELEMENT_TOLERANCE * (fabsf(expected[i]) + rms) + 4 * sqrtf(variance);
    }
    float allowed = ROW_TOLERANCE * sqrtf(energy) + sqrtf(block_sum(row_variance, totals + 2));
    close &= sqrtf(block_sum(error_energy, totals + 1)) <= allowed;
    if (__syncthreads_and(close) && threadIdx.x == 0)
        atomicAdd(passed, 1);
}
