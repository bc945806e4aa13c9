// Online softmax over a warp's 16 rows, in the layout that both kinds of product leave: a thread
// has two rows, eight apart, and element i lies in row i / 2 % 2 and column 8 * (i / 4) + i % 2,
// counted from its own first.
#pragma once

#include "kernels/device/numeric.cuh"
#include "kernels/ops/attention/tiles.cuh"

using Scores = float[BLOCK_N / 2];
using Weights = u32[BLOCK_N / 4];
using OutputSums = float[HEAD_DIM / 2];

DEVICE float fast_exp2(float x)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

// Hides the keys that the thread's rows, `row` and `row + 8`, must not see.
DEVICE void mask(Scores &scores, const attention_problem &problem, int row, int first_key)
{
    int own_first = first_key + lane_index() % 4 * 2;
    int visible[] = {visible_keys(problem, row) - own_first,
                     visible_keys(problem, row + 8) - own_first};
#pragma unroll
    for (int i = 0; i < BLOCK_N / 2; i++)
        if (i / 4 * 8 + i % 2 >= visible[i / 2 % 2])
            scores[i] = __uint_as_float(0xff800000); // minus infinity
}

DEVICE void round_weights(Weights &weights, const Scores &scores)
{
#pragma unroll
    for (int i = 0; i < BLOCK_N / 4; i++)
        weights[i] = pack(scores[2 * i], scores[2 * i + 1]);
}

struct RowFactors {
    float of[2];

    DEVICE void apply(OutputSums &output) const
    {
#pragma unroll
        for (int i = 0; i < HEAD_DIM / 2; i++)
            output[i] *= of[i / 2 % 2];
    }
};

// A weight is 2^(score * scale - bias). Any bias gives the same result as long as the weights stay
// in range, so it follows a row's maximum only when that has outgrown it by HEADROOM. Most blocks
// thus need neither an exact maximum nor a rescaled output.
class Softmax
{
    static constexpr float HEADROOM = 8;
    float bias[2] = {-3e38f, -3e38f}; // finite, so that a masked score gives 0 and not NaN
    float sum[2] = {};                // of this thread's columns

  public:
    // Whether any row of the warp may need a new bias. Floats that are not negative compare as
    // integers do, and Hopper takes the largest of three integers in one instruction. Starting from
    // zero makes the result an upper bound for negative scores too.
    DEVICE bool outgrown(const Scores &scores, float scale) const
    {
        int bound[2][2] = {};
#pragma unroll
        for (int i = 0; i < BLOCK_N / 2; i += 2) {
            int &most = bound[i / 2 % 2][i / 4 % 2];
            most = max(max(most, __float_as_int(scores[i])), __float_as_int(scores[i + 1]));
        }
        bool over = false;
#pragma unroll
        for (int row = 0; row < 2; row++)
            over |= fmaf(__int_as_float(max(bound[row][0], bound[row][1])), scale, -bias[row]) >
                    HEADROOM;
        return __any_sync(ALL_LANES, over);
    }

    // Moves each bias up to its row's maximum. The output so far must shrink by the result.
    DEVICE RowFactors raise(const Scores &scores, float scale)
    {
        RowFactors shrink;
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float most[] = {scores[2 * row], scores[2 * row + 1]};
#pragma unroll
            for (int i = 4 + 2 * row; i < BLOCK_N / 2; i += 4) {
                most[0] = fmaxf(most[0], scores[i]);
                most[1] = fmaxf(most[1], scores[i + 1]);
            }
            float top = fmaxf(most[0], most[1]);
            top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
            top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
            top = fmaxf(top * scale, bias[row]);
            shrink.of[row] = fast_exp2(bias[row] - top);
            bias[row] = top;
            sum[row] *= shrink.of[row];
        }
        return shrink;
    }

    DEVICE void exponentiate(Scores &scores, float scale)
    {
#pragma unroll
        for (int i = 0; i < BLOCK_N / 2; i++) {
            scores[i] = fast_exp2(fmaf(scores[i], scale, -bias[i / 2 % 2]));
            sum[i / 2 % 2] += scores[i];
        }
    }

    DEVICE RowFactors normalisers() const
    {
        RowFactors factors;
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float total = sum[row] + __shfl_xor_sync(ALL_LANES, sum[row], 1);
            total += __shfl_xor_sync(ALL_LANES, total, 2);
            factors.of[row] = total == 0 ? 0 : __fdividef(1, total);
        }
        return factors;
    }
};

// Writes a warp's 16 finished rows, from `first_row` on, over their queries in shared memory.
DEVICE void stage_output(const OutputSums &output, RowFactors factors, u32 tile, int first_row)
{
    int lane = lane_index();
#pragma unroll
    for (int piece = 0; piece < HEAD_DIM / 8; piece += 2) {
        u32 pairs[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            pairs[i] = pack(output[4 * piece + 2 * i] * factors.of[i % 2],
                            output[4 * piece + 2 * i + 1] * factors.of[i % 2]);
#if __CUDA_ARCH__ >= 900 && !PORTABLE
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(tile + piece_offset<BLOCK_M>(first_row + lane % 16, piece + lane / 16)),
                       "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                     : "memory");
#else
#pragma unroll
        for (int i = 0; i < 4; i++) {
            u32 offset = piece_offset<BLOCK_M>(first_row + i % 2 * 8 + lane / 4, piece + i / 2);
            asm volatile("st.shared.b32 [%0], %1;" ::"r"(tile + offset + lane % 4 * 4),
                         "r"(pairs[i])
                         : "memory");
        }
#endif
    }
}
