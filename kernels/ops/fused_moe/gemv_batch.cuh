// A block of the gemv kernel, and the batches in which its warps take their weights.
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/weights.cuh"

// A thread takes a 16-byte piece from each of two rows, and four threads lie side by side.
constexpr int BATCH = BLOCK_K / 32;

extern __shared__ moe_partials partials[];

template <bool WIDE> struct Stored {
    using type = element;
};
template <> struct Stored<true> {
    using type = float;
};

template <bool IS_UP> struct Block {
    static constexpr int FEATURES = HAS_GATE<IS_UP> ? 8 : 16;
    // Activations that are still to be quantised lie in memory as fp32.
    using Input = typename Stored<FP8 && !IS_UP>::type;
    using Output = typename Stored<FP8 && IS_UP>::type;

    const moe_product &product;
    u32 strip;
    u32 output_row;
    int warps;
    int terms = IS_UP ? 1 : product.routing.topk;
    int first_slot = output_row * terms;
    int pieces = product.depth / 8;
    int first_feature = strip * FEATURES;
    uint4 *operand = reinterpret_cast<uint4 *>(partials + 1);
    float *scales = reinterpret_cast<float *>(operand + terms * pieces);

    // Of the 16. Rows past the last feature repeat it, and their results are dropped.
    DEVICE int row(int expert, int index) const
    {
        int feature = min(first_feature + index % FEATURES, product.features - 1);
        return weight_row<IS_UP>(product, expert, feature, index / 8);
    }

    DEVICE const uint4 *weights(int row) const
    {
        return static_cast<const uint4 *>(product.weights) + u64(row) * pieces;
    }
};

// The weights of one warp's batch. A run is those of a thread's pieces that share their scales.
template <bool IS_UP> struct Batch {
    static constexpr int GROUP_PIECES = GROUP / 16;
    static constexpr int RUN = !BLOCK_SCALED ? BATCH : ceil_div(GROUP_PIECES, 4);

    int term;
    int first_piece;
    uint4 pieces[BATCH][2];
    float scales[BATCH / RUN][2];

    DEVICE static int per_row(const Block<IS_UP> &block)
    {
        return ceil_div(block.pieces, 4 * BATCH);
    }

    DEVICE Batch(const Block<IS_UP> &block, int index, int own_expert)
    {
        u32 per_term = per_row(block);
        term = IS_UP ? 0 : index / per_term;
        first_piece = (index - term * per_term) * 4 * BATCH + lane_index() % 4;
        int expert = __shfl_sync(ALL_LANES, own_expert, term);
        int pieces_left = expert < 0 ? 0 : block.pieces - first_piece;
        int rows[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            rows[half] = block.row(max(expert, 0), 8 * half + lane_index() / 4);
            const uint4 *source = block.weights(rows[half]) + first_piece;
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                pieces[i][half] = load_once(source + 4 * i, 4 * i < pieces_left);
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            if (!BLOCK_SCALED) {
                scales[0][half] = row_scale(block.product, max(expert, 0), rows[half]);
                continue;
            }
            const float *source = block_scales(block.product, rows[HAS_GATE<IS_UP> ? half : 0]) +
                                  u32(first_piece) / GROUP_PIECES;
#pragma unroll
            for (int i = 0; i < BATCH; i += RUN)
                scales[i / RUN][half] = 4 * i < pieces_left ? source[4 * i / GROUP_PIECES] : 0;
        }
    }

    // Each thread wants the dot products of its own pieces. So the other operand's piece q goes
    // into column 2q, which thread q of each four gets back, and all else there is zero.
    DEVICE void multiply(const Block<IS_UP> &block, float weight, float (&sums)[2]) const
    {
        constexpr auto step = FP8 ? mma_fp8 : mma;
        bool supplies = lane_index() / 4 == lane_index() % 4 * 2;
        int pieces_left = block.pieces - first_piece;
        u32 start = term * block.pieces + first_piece;
#pragma unroll
        for (int first = 0; first < BATCH; first += RUN) {
            float dots[4] = {};
#pragma unroll
            for (int i = first; i < first + RUN; i++) {
                uint4 x = supplies && 4 * i < pieces_left ? block.operand[start + 4 * i] : uint4{};
                const uint4 &a = pieces[i][0], &b = pieces[i][1];
                step(dots, {a.x, b.x, a.y, b.y}, x.x, x.y);
                step(dots, {a.z, b.z, a.w, b.w}, x.z, x.w);
            }
            float scale = weight;
            if (FP8 && 4 * first < pieces_left)
                scale *= block.scales[BLOCK_SCALED ? start / GROUP_PIECES + 4 * first / GROUP_PIECES
                                                   : term];
            sums[0] = fmaf(dots[0], scale * scales[first / RUN][0], sums[0]);
            sums[1] = fmaf(dots[2], scale * scales[first / RUN][1], sums[1]);
        }
    }
};

// As Batch, for 4-bit weights: the block's rows are a strip, and a batch is BATCH of its panels.
template <bool IS_UP> struct PackedBatch {
    int term;
    int first_panel;
    int count;
    PackedPanel panels[BATCH];
    float scales[2];

    DEVICE static int per_row(const Block<IS_UP> &block)
    {
        return ceil_div(block.product.depth, BATCH * MOE_PANEL_DEPTH);
    }

    DEVICE PackedBatch(const Block<IS_UP> &block, int index, int own_expert)
    {
        const moe_product &product = block.product;
        u32 per_term = per_row(block);
        term = IS_UP ? 0 : index / per_term;
        first_panel = (index - term * per_term) * BATCH;
        int expert = __shfl_sync(ALL_LANES, own_expert, term);
        count = expert < 0 ? 0 : product.depth / MOE_PANEL_DEPTH - first_panel;
        const unsigned char *strip =
            packed_strip<IS_UP>(product, max(expert, 0), block.first_feature);
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            // Loads that need no branch are all under way at once.
            const unsigned char *panel = strip + (i < count ? first_panel + i : 0) * PANEL_BYTES;
            panels[i] = PackedPanel(
                panel, load_once(reinterpret_cast<const uint4 *>(panel) + lane_index(), i < count));
        }
#pragma unroll
        for (int half = 0; half < 2; half++)
            scales[half] = strip_row_scale(product, strip, 8 * half + lane_index() / 4);
    }

    // Every column of the other operand is the same, so one thread of each four takes the result.
    DEVICE void multiply(const Block<IS_UP> &block, float weight, float (&sums)[2]) const
    {
        u32 start = shared_address(block.operand + term * block.pieces + 8 * first_panel +
                                   lane_index() / 8);
        float dots[2][4] = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (i >= count)
                break;
            u32 operands[4][4];
            panels[i].unpack(operands);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                u32 x[4];
                load_matrices(x, start + 128 * i + 64 * half);
                mma(dots[0], operands[2 * half], x[0], x[1]);
                mma(dots[1], operands[2 * half + 1], x[2], x[3]);
            }
        }
#pragma unroll
        for (int half = 0; half < 2; half++)
            if (lane_index() % 4 == 0 && count > 0)
                sums[half] += (dots[0][2 * half] + dots[1][2 * half]) * scales[half] * weight;
    }
};
