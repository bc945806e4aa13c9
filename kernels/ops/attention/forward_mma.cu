// Attention on sm_80 and later. A block of four warps takes one unit of the schedule, and each warp
// 16 rows of every 64. Keys and values arrive by cp.async, alternating in one ring of stages.
#define PORTABLE 1
#include "kernels/device/mma.cuh"
#include "kernels/ops/attention/softmax.cuh"

constexpr int THREADS = 128;
constexpr int LAYERS = BLOCK_M / 64;
constexpr int ROW_PIECES = HEAD_DIM / 8;

// The rows of one head.
struct HeadMatrix {
    char *data;
    long long row_stride;
    int rows;

    DEVICE HeadMatrix(const attention_tensor &tensor, int batch, int head, int rows)
        : data(tensor.data + batch * tensor.batch_stride + head * tensor.head_stride),
          row_stride(tensor.row_stride), rows(rows)
    {
    }

    // Gives each thread its share of 16-byte pieces: visit(offset in shared memory, address,
    // inside).
    template <int ROWS, typename Visit> DEVICE void for_pieces(int first_row, Visit visit) const
    {
        int piece = threadIdx.x % ROW_PIECES;
        int row = threadIdx.x / ROW_PIECES;
        u32 offset = piece_offset<ROWS>(row, piece);
        char *address = data + (first_row + row) * row_stride + 16 * piece;
#pragma unroll
        for (int down = 0; down < ROWS; down += THREADS / ROW_PIECES)
            visit(offset + down * SLAB_ROW_BYTES, address + down * row_stride,
                  first_row + row + down < rows);
    }

    template <int ROWS> DEVICE void load(u32 target, int first_row) const
    {
        for_pieces<ROWS>(first_row, [&](u32 offset, const char *address, bool inside) {
            copy_async(target + offset, inside ? address : data, inside);
        });
    }

    DEVICE void store(u32 source, int first_row) const
    {
        for_pieces<BLOCK_M>(first_row, [&](u32 offset, char *address, bool inside) {
            if (inside)
                *reinterpret_cast<uint4 *>(address) = load_shared(source + offset);
        });
    }
};

// Item 2b is block b's keys, and item 2b + 1 its values.
class BlockStream
{
    const attention_problem &problem;
    const attention_tile &tile;
    int kv_head;
    int fetched = 0;
    int stage = 0; // the next to fill; the one after it holds the oldest item

    DEVICE u32 address() const
    {
        return shared_address(shared_memory) + QUERY_BYTES + stage * BLOCK_BYTES;
    }

    DEVICE void fetch()
    {
        if (fetched < 2 * tile.blocks)
            HeadMatrix(problem.tensors[ATTENTION_KEY + fetched % 2], tile.batch, kv_head,
                       problem.kv_seq)
                .load<BLOCK_N>(address(), fetched / 2 * BLOCK_N);
        copy_commit();
        fetched++;
        stage = stage + 1 == problem.stages ? 0 : stage + 1;
    }

  public:
    DEVICE BlockStream(const attention_problem &problem, const attention_tile &tile)
        : problem(problem), tile(tile), kv_head(tile.head / problem.group)
    {
        while (fetched < problem.stages - 1)
            fetch();
    }

    // Waits for the next item, and refills the stage of the one before.
    DEVICE u32 take()
    {
        await_oldest_stage<ATTENTION_MMA_MAX_STAGES>(problem.stages);
        fetch();
        return address();
    }
};

DEVICE int warp_row(int layer)
{
    return 64 * layer + threadIdx.x / 32 * 16;
}

DEVICE void multiply_keys(Scores (&scores)[LAYERS], u32 queries, u32 keys)
{
    int lane = lane_index();
#pragma unroll
    for (int piece = 0; piece < ROW_PIECES; piece += 2) {
        u32 left[LAYERS][4];
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            load_matrices(left[layer], queries + piece_offset<BLOCK_M>(warp_row(layer) + lane % 16,
                                                                       piece + lane / 16));
        u32 column = keys + piece_offset<BLOCK_N>(lane / 16 * 8 + lane % 8, piece + lane / 8 % 2);
#pragma unroll
        for (int key = 0; key < BLOCK_N; key += 16) {
            u32 right[4];
            load_matrices(right, column + key * SLAB_ROW_BYTES);
#pragma unroll
            for (int layer = 0; layer < LAYERS; layer++) {
                mma(scores[layer] + key / 2, left[layer], right[0], right[1]);
                mma(scores[layer] + key / 2 + 4, left[layer], right[2], right[3]);
            }
        }
    }
}

DEVICE void multiply_values(OutputSums (&output)[LAYERS], const Weights (&weights)[LAYERS],
                            u32 values)
{
    int lane = lane_index();
#pragma unroll
    for (int key = 0; key < BLOCK_N; key += 16) {
#pragma unroll
        for (int piece = 0; piece < ROW_PIECES; piece += 2) {
            u32 right[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
                         : "r"(values + piece_offset<BLOCK_N>(lane % 16, piece + lane / 16) +
                               key * SLAB_ROW_BYTES)
                         : "memory");
#pragma unroll
            for (int layer = 0; layer < LAYERS; layer++) {
                const u32 *own = weights[layer] + key / 4;
                u32 left[] = {own[0], own[1], own[2], own[3]};
                mma(output[layer] + 4 * piece, left, right[0], right[1]);
                mma(output[layer] + 4 * piece + 4, left, right[2], right[3]);
            }
        }
    }
}

DEVICE void attend(const attention_problem &problem, const attention_tile &tile)
{
    u32 queries = shared_address(shared_memory);
    HeadMatrix(problem.tensors[ATTENTION_QUERY], tile.batch, tile.head, problem.seq)
        .load<BLOCK_M>(queries, tile.first_row);
    BlockStream stream(problem, tile);

    Softmax softmax[LAYERS];
    OutputSums output[LAYERS] = {};
#pragma unroll 1
    for (int key = 0; key < tile.blocks * BLOCK_N; key += BLOCK_N) {
        Scores scores[LAYERS] = {};
        Weights weights[LAYERS];
        multiply_keys(scores, queries, stream.take());
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++) {
            if (key + BLOCK_N > visible_keys(problem, tile.first_row + 64 * layer))
                mask(scores[layer], problem, tile.first_row + warp_row(layer) + lane_index() / 4,
                     key);
            if (softmax[layer].outgrown(scores[layer], problem.scale))
                softmax[layer].raise(scores[layer], problem.scale).apply(output[layer]);
            softmax[layer].exponentiate(scores[layer], problem.scale);
            round_weights(weights[layer], scores[layer]);
        }
        multiply_values(output, weights, stream.take());
    }

#pragma unroll
    for (int layer = 0; layer < LAYERS; layer++)
        stage_output(output[layer], softmax[layer].normalisers(), queries, warp_row(layer));
    __syncthreads();
    HeadMatrix(problem.tensors[ATTENTION_OUTPUT], tile.batch, tile.head, problem.seq)
        .store(queries, tile.first_row);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    attention_forward(const __grid_constant__ attention_problem problem)
{
    int turn = 0;
    for (attention_tile tile; (tile = next_tile(problem, turn)).blocks > 0;) {
        attend(problem, tile);
        __syncthreads();
    }
}
