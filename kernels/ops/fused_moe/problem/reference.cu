// The layer in plain fp32, from slots that the host sorted. Shares no code with the fast kernels
// but the conversion of 16-bit floats.
#include "kernels/device/numeric.cuh"

constexpr int TILE = 64;
constexpr int DEPTH = 16;

// Block (x, y, z) computes row tile x and column tile y for expert z; a thread, 4 x 4 of them.
// input(slot, k) is the left operand, and results are stored by slot.
template <typename Input>
DEVICE void product(Input input, const element *weights, float *output, const int *sorted_slots,
                    const int *starts, int depth, int columns)
{
    extern __shared__ float staged[][DEPTH][TILE + 4];
    int first_row = starts[blockIdx.z] + blockIdx.x * TILE;
    int rows = starts[blockIdx.z + 1] - first_row;
    int first_column = blockIdx.y * TILE;
    if (rows <= 0)
        return;
    weights += (u64(blockIdx.z) * columns + first_column) * depth;
    int across = threadIdx.x % 16;
    int down = threadIdx.x / 16;

    float sums[4][4] = {};
    for (int k0 = 0; k0 < depth; k0 += DEPTH) {
        int k = k0 + across;
        for (int i = down; i < TILE; i += 16) {
            bool has_row = i < rows && k < depth;
            bool has_column = first_column + i < columns && k < depth;
            staged[0][across][i] = has_row ? input(sorted_slots[first_row + i], k) : 0;
            staged[1][across][i] = has_column ? to_float(weights[u64(i) * depth + k]) : 0;
        }
        __syncthreads();
        for (int step = 0; step < DEPTH; step++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    sums[i][j] += staged[0][step][4 * down + i] * staged[1][step][4 * across + j];
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) {
            int row = 4 * down + i;
            int column = first_column + 4 * across + j;
            if (row < rows && column < columns)
                output[u64(sorted_slots[first_row + row]) * columns + column] = sums[i][j];
        }
}

extern "C" __global__ void reference_up(const element *input, const element *weights, float *output,
                                        const int *sorted_slots, const int *starts, int hidden,
                                        int intermediate, int topk)
{
    product([=](int slot, int k) { return to_float(input[u64(slot / topk) * hidden + k]); },
            weights, output, sorted_slots, starts, hidden, 2 * intermediate);
}

extern "C" __global__ void reference_down(const float *gate_up, const element *weights,
                                          float *output, const int *sorted_slots, const int *starts,
                                          int hidden, int intermediate)
{
    auto activation = [=](int slot, int k) {
        const float *row = gate_up + u64(slot) * 2 * intermediate;
        return row[k] / (1 + expf(-row[k])) * row[intermediate + k];
    };
    product(activation, weights, output, sorted_slots, starts, intermediate, hidden);
}

// One block for each token.
extern "C" __global__ void reference_sum(const float *results, const int *ids, const float *weights,
                                         float *output, int hidden, int topk)
{
    for (int feature = threadIdx.x; feature < hidden; feature += blockDim.x) {
        double sum = 0;
        for (int slot = blockIdx.x * topk; slot < (blockIdx.x + 1) * topk; slot++)
            if (ids[slot] >= 0)
                sum += double(weights[slot]) * results[u64(slot) * hidden + feature];
        output[u64(blockIdx.x) * hidden + feature] = sum;
    }
}
