// Plain kernels that dispatch and combine are checked with. Each has a block for each token or row.
#include "kernels/device/numeric.cuh"

// Counts the source's tokens that have the host's slot at one rank, and arrived there bit for bit.
extern "C" __global__ void
count_delivered(int source, int target, int ranks, int topk, int local_experts, int row_words,
                int scale_words, const int *expected_slots, const int *slots, const u32 *input,
                const u32 *scales, const int *ids, const float *weights, const u32 *got_rows,
                const u32 *got_scales, const int *got_ids, const float *got_weights,
                const int *got_origins, int *passed)
{
    u64 token = blockIdx.x;
    long long slot = expected_slots[token * ranks + target];
    bool same = slots[token * ranks + target] == slot;
    if (slot >= 0) {
        same &= got_origins[2 * slot] == source && got_origins[2 * slot + 1] == token;
        for (int i = threadIdx.x; i < row_words; i += blockDim.x)
            same &= got_rows[slot * row_words + i] == input[token * row_words + i];
        for (int i = threadIdx.x; i < scale_words; i += blockDim.x)
            same &= got_scales[slot * scale_words + i] == scales[token * scale_words + i];
        for (int k = threadIdx.x; k < topk; k += blockDim.x) {
            int id = ids[token * topk + k];
            bool here = id >= 0 && id / local_experts == target;
            same &= got_ids[slot * topk + k] == (here ? id % local_experts : -1);
            same &= got_weights[slot * topk + k] == (here ? weights[token * topk + k] : 0);
        }
    }
    if (__syncthreads_and(same) && threadIdx.x == 0)
        atomicAdd(passed, 1);
}

// Stands in for a rank's experts. Every rank gives another result, so a mix-up shows.
DEVICE element expert(element input, int rank)
{
    return pack(to_float(input) * (1 + 0.375f * rank) + 0.25f * rank, 0);
}

extern "C" __global__ void run_experts(element *rows, int hidden, int rank)
{
    rows += u64(blockIdx.x) * hidden;
    for (int i = threadIdx.x; i < hidden; i += blockDim.x)
        rows[i] = expert(rows[i], rank);
}

// Three bits of fraction, down to steps of 2^-9.
DEVICE float round_to_e4m3(float value)
{
    int exponent;
    frexpf(value, &exponent);
    float step = ldexpf(1, max(exponent - 4, -9));
    return fminf(fmaxf(rintf(value / step) * step, -448), 448);
}

// The round trip, expert by expert, from the rank's own operands alone.
extern "C" __global__ void reference_round_trip(const element *input, const int *ids,
                                                const float *weights, int hidden, int topk,
                                                int local_experts, int wire_fp8, float *expected)
{
    u64 token = blockIdx.x;
    for (int i = threadIdx.x; i < hidden; i += blockDim.x) {
        float sum = 0;
        for (u64 choice = token * topk; choice < (token + 1) * topk; choice++) {
            if (ids[choice] < 0)
                continue;
            float result = to_float(expert(input[token * hidden + i], ids[choice] / local_experts));
            sum += weights[choice] * (wire_fp8 ? round_to_e4m3(result) : result);
        }
        expected[token * hidden + i] = sum;
    }
}
