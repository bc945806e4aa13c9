// The layer in plain fp32, from slots that the host sorted. Shares no code with the fast kernels
// but the conversion of 16-bit floats. Macros: DTYPE_BF16, ACTIVATION, SCALING, CODES and GROUP.
#include "kernels/device/numeric.cuh"
#include "kernels/ops/fused_moe/arguments.h"
#include "kernels/ops/fused_moe/packed_layout.h"
#include "kernels/ops/fused_moe/problem/reference_arguments.h"

constexpr int TILE = MOE_REFERENCE_TILE;
constexpr int DEPTH = MOE_REFERENCE_DEPTH;

DEVICE float e4m3_value(unsigned char code)
{
    int exponent = code >> 3 & 15;
    float magnitude = exponent ? ldexpf(8 + (code & 7), exponent - 10) : ldexpf(code & 7, -9);
    return code & 0x80 ? -magnitude : magnitude;
}

DEVICE float nearest_e4m3(float value)
{
    value = fminf(fmaxf(value, -448), 448);
    int last_bit = max(ilogbf(fabsf(value) + 0x1p-20f), -6) - 3;
    return ldexpf(rintf(ldexpf(value, -last_bit)), last_bit);
}

// From a checkpoint's arrays, not the packed ones. An int4 weight is a 16-bit float once scaled.
DEVICE float four_bit_weight(const moe_reference_product &p, int expert, int column, int k)
{
    u64 row = u64(expert) * p.columns + column;
    int code =
        static_cast<const unsigned char *>(p.weights)[(row * p.depth + k) / 2] >> k % 2 * 4 & 15;
    int groups = p.depth / GROUP;
    u64 group = row * groups + k / GROUP;
    if (CODES == MOE_INT4) {
        int zero =
            p.zero_points ? p.zero_points[row / 8 * groups + k / GROUP] >> row % 8 * 4 & 15 : 8;
        return to_float(
            pack((code - zero) * to_float(static_cast<const element *>(p.scales)[group]), 0));
    }
    int exponent = code >> 1 & 3;
    float value =
        (code & 8 ? -1 : 1) * ldexpf((exponent ? 2 : 0) + (code & 1), max(exponent, 1) - 2);
    unsigned char scale = static_cast<const unsigned char *>(p.scales)[group];
    if (CODES == MOE_MXFP4)
        return ldexpf(value, scale - 127);
    int half = ACTIVATION == MOE_SWIGLU_OAI ? column % 2 : 2 * column / p.columns;
    return value * e4m3_value(scale) * p.global_scales[p.gated ? 2 * expert + half : expert];
}

DEVICE float weight(const moe_reference_product &p, int expert, int column, int k)
{
    u64 row = u64(expert) * p.columns + column;
    if (CODES != MOE_NOT_PACKED)
        return four_bit_weight(p, expert, column, k);
    if (SCALING == MOE_UNSCALED)
        return to_float(static_cast<const element *>(p.weights)[row * p.depth + k]);
    u64 scale = SCALING == MOE_PER_BLOCK     ? row / GROUP * (p.depth / GROUP) + k / GROUP
                : SCALING == MOE_PER_CHANNEL ? row
                                             : expert;
    float value = e4m3_value(static_cast<const unsigned char *>(p.weights)[row * p.depth + k]) *
                  static_cast<const float *>(p.scales)[scale];
    return p.squares ? value * value : value;
}

// Block (x, y, z) computes row tile x and column tile y for expert z; a thread, 4 x 4 of them.
extern "C" __global__ void reference_product(moe_reference_product p)
{
    extern __shared__ float staged[][DEPTH][TILE + 4];
    int expert = blockIdx.z;
    const int *slots = p.sorted_slots + p.starts[expert] + blockIdx.x * TILE;
    int rows = p.sorted_slots + p.starts[expert + 1] - slots;
    int first_column = blockIdx.y * TILE;
    if (rows <= 0)
        return;
    int across = threadIdx.x % 16;
    int down = threadIdx.x / 16;

    float sums[4][4] = {};
    for (int k0 = 0; k0 < p.depth; k0 += DEPTH) {
        int k = k0 + across;
        for (int i = down; i < TILE; i += 16) {
            bool has_row = i < rows && k < p.depth;
            bool has_column = first_column + i < p.columns && k < p.depth;
            staged[0][across][i] =
                has_row ? p.input[u64(slots[i] / p.slots_per_row) * p.depth + k] : 0;
            staged[1][across][i] = has_column ? weight(p, expert, first_column + i, k) : 0;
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
            if (row >= rows || column >= p.columns)
                continue;
            float sum = sums[i][j] * (p.slot_weights ? p.slot_weights[slots[row]] : 1);
            if (p.bias)
                sum += to_float(
                    static_cast<const element *>(p.bias)[u64(expert) * p.columns + column]);
            p.output[u64(slots[row]) * p.columns + column] = sum;
        }
}

// In the kernels from here on, a block takes a row.
extern "C" __global__ void reference_widen(const element *input, float *output, int depth)
{
    for (int k = threadIdx.x; k < depth; k += blockDim.x)
        output[u64(blockIdx.x) * depth + k] = to_float(input[u64(blockIdx.x) * depth + k]);
}

DEVICE float activation(const float *row, int k, int width, float alpha, float limit)
{
    if (ACTIVATION == MOE_RELU2)
        return row[k] > 0 ? row[k] * row[k] : 0;
    float gate = row[ACTIVATION == MOE_SWIGLU_OAI ? 2 * k : k];
    float up = row[ACTIVATION == MOE_SWIGLU_OAI ? 2 * k + 1 : width + k];
    float low_gate = fminf(gate, limit);
    float low_up = copysignf(fminf(fabsf(up), limit), up);
    switch (ACTIVATION) {
    case MOE_GELU:
        return gate * normcdff(gate) * up;
    case MOE_GELU_TANH:
        return gate / 2 * (1 + tanhf(0.79788456f * (gate + 0.044715f * gate * gate * gate))) * up;
    case MOE_SILU_CLAMP:
        return low_gate / (1 + expf(-low_gate)) * low_up;
    case MOE_SWIGLU_OAI:
        return low_gate / (1 + expf(-alpha * low_gate)) * (low_up + 1);
    default:
        return gate / (1 + expf(-gate)) * up;
    }
}

extern "C" __global__ void reference_activate(const float *projections, const int *local_ids,
                                              float *output, int width, float alpha, float limit)
{
    const float *row = projections + u64(blockIdx.x) * (ACTIVATION == MOE_RELU2 ? 1 : 2) * width;
    for (int k = threadIdx.x; k < width; k += blockDim.x)
        output[u64(blockIdx.x) * width + k] =
            local_ids[blockIdx.x] < 0 ? 0 : activation(row, k, width, alpha, limit);
}

// For blocks of one warp.
extern "C" __global__ void reference_maxima(const float *values, float *maxima, int span)
{
    float most = 0;
    for (int k = threadIdx.x; k < span; k += 32)
        most = fmaxf(most, fabsf(values[u64(blockIdx.x) * span + k]));
    for (int distance = 16; distance > 0; distance /= 2)
        most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, distance));
    maxima[blockIdx.x] = most;
}

DEVICE float scale_from(float most, bool e8m0)
{
    if (SCALING == MOE_STATIC)
        return most;
    if (SCALING == MOE_PER_CHANNEL)
        return fmaxf(most / 448, 1.0f / (448 * 512));
    float scale = fmaxf(most, 1e-10f) / 448;
    return e8m0 ? exp2(ceil(log2(double(scale)))) : scale;
}

// For blocks of one warp. A kernel's activations differ from these in their last bits, so one that
// lies almost halfway between two fp8 values may go either way. Its variance is the square of that
// step, and that of all others is zero.
extern "C" __global__ void reference_round(moe_reference_rounding r)
{
    constexpr float LAST_BITS = 0x1p-9f;
    u64 start = u64(blockIdx.x) * r.depth;
    float energy = 0;
    for (int k = threadIdx.x; k < r.depth; k += 32)
        energy += r.values[start + k] * r.values[start + k];
    float rms = sqrtf(warp_sum(energy) / r.depth);
    for (u64 i = start + threadIdx.x; i < start + r.depth; i += 32) {
        float scale = scale_from(r.maxima[i / r.span], r.e8m0);
        auto rounded = [=](float value) { return nearest_e4m3(value / scale) * scale; };
        float value = r.values[i];
        float margin = LAST_BITS * (fabsf(value) + rms);
        float step = rounded(value + margin) - rounded(value - margin);
        r.values[i] = rounded(value);
        if (r.variances)
            r.variances[i] = step * step;
    }
}

// `weights` may be NULL. With `squares`, the results are variances.
extern "C" __global__ void reference_sum(const float *results, const int *local_ids,
                                         const float *weights, float *output, int hidden, int topk,
                                         float output_scale, int squares)
{
    for (int feature = threadIdx.x; feature < hidden; feature += blockDim.x) {
        double sum = 0;
        for (int slot = blockIdx.x * topk; slot < (blockIdx.x + 1) * topk; slot++) {
            double factor = output_scale * (weights ? weights[slot] : 1);
            if (local_ids[slot] >= 0)
                sum += factor * (squares ? factor : 1) * results[u64(slot) * hidden + feature];
        }
        output[u64(blockIdx.x) * hidden + feature] = sum;
    }
}
