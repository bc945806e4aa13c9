// Attention in plain fp32, on dense [batch, heads, rows, HEAD_DIM] arrays. Shares no code with the
// fast kernels but the conversion of 16-bit floats.
#include "kernels/device/numeric.cuh"

constexpr int TILE = 64;
constexpr int PARTS = HEAD_DIM / TILE;

using Square = float[TILE][TILE + 4];
using Patch = float[4][4]; // a thread's share of a 64 x 64 result

// Copies the 64 x 64 elements at `source`, with zeros from row `rows` on.
DEVICE void stage(Square &square, const element *source, int rows, bool transpose)
{
    __syncthreads();
    for (int i = threadIdx.x; i < TILE * TILE; i += blockDim.x) {
        int row = i / TILE;
        int column = i % TILE;
        (transpose ? square[column][row] : square[row][column]) =
            row < rows ? to_float(source[row * HEAD_DIM + column]) : 0;
    }
    __syncthreads();
}

// sums += transpose(left) * right
DEVICE void accumulate(Patch &sums, const Square &left, const Square &right)
{
#pragma unroll 8
    for (int k = 0; k < TILE; k++)
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++)
                sums[i][j] +=
                    left[k][threadIdx.x / 16 * 4 + i] * right[k][threadIdx.x % 16 * 4 + j];
}

// Over the 16 threads that share a row.
template <typename Combine> DEVICE float reduce(float value, Combine combine)
{
    for (int distance = 8; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// 256 threads take 64 rows of one head.
extern "C" __global__ void reference_attention(const element *query, const element *key,
                                               const element *value, float *output, int seq,
                                               int kv_seq, int group, int causal, float scale)
{
    extern __shared__ __align__(16) Square squares[];
    Square &weights = squares[PARTS];
    Square &operand = squares[PARTS + 1];
    u64 head = blockIdx.x / ceil_div(seq, TILE);
    int first_row = blockIdx.x % ceil_div(seq, TILE) * TILE;
    int own_row = threadIdx.x / 16 * 4;
    int own_column = threadIdx.x % 16 * 4;
    auto last_key = [=](int row) { return kv_seq - 1 - (causal ? max(seq - 1 - row, 0) : 0); };
    for (int part = 0; part < PARTS; part++)
        stage(squares[part], query + (head * seq + first_row) * HEAD_DIM + part * TILE,
              seq - first_row, true);

    Patch sums[PARTS] = {};
    float largest[4] = {-3e38f, -3e38f, -3e38f, -3e38f};
    float totals[4] = {};
    for (int first_key = 0; first_key <= last_key(first_row + TILE - 1); first_key += TILE) {
        u64 at = (head / group * kv_seq + first_key) * HEAD_DIM;
        Patch scores = {};
        for (int part = 0; part < PARTS; part++) {
            stage(operand, key + at + part * TILE, kv_seq - first_key, true);
            accumulate(scores, squares[part], operand);
        }
        for (int i = 0; i < 4; i++) {
            int last_seen = last_key(first_row + own_row + i) - first_key - own_column;
            float most = largest[i];
            for (int j = 0; j < 4; j++)
                most = j <= last_seen ? fmaxf(most, scores[i][j]) : most;
            most = reduce(most, [](float a, float b) { return fmaxf(a, b); });
            float shrink = expf((largest[i] - most) * scale);
            largest[i] = most;
            totals[i] *= shrink;
            for (int j = 0; j < 4; j++) {
                float weight = j <= last_seen ? expf((scores[i][j] - most) * scale) : 0;
                weights[own_column + j][own_row + i] = weight;
                totals[i] += weight;
                for (int part = 0; part < PARTS; part++)
                    sums[part][i][j] *= shrink;
            }
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            stage(operand, value + at + part * TILE, kv_seq - first_key, false);
            accumulate(sums[part], weights, operand);
        }
    }

    for (int i = 0; i < 4; i++) {
        float total = reduce(totals[i], [](float a, float b) { return a + b; });
        int row = first_row + own_row + i;
        for (int part = 0; part < PARTS; part++)
            for (int j = 0; j < 4; j++)
                if (row < seq)
                    output[(head * seq + row) * HEAD_DIM + part * TILE + own_column + j] =
                        last_key(row) < 0 ? 0 : sums[part][i][j] / total;
    }
}
