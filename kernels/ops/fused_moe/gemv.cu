// Both products for a few slots, each of which reads its expert's weights by itself. Nothing is
// sorted, the operands are quantised on the way in, and the down product also does the sum: two
// launches, or with ONE_LAUNCH one, and weights that go straight from memory into registers.
//
// A block takes 16 weight rows and its warps share their depth, in batches of BLOCK_K words. The up
// product's block has one term, its slot. The down product's has one for each choice of its token.
#include "kernels/device/chain.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/activation.cuh"
#include "kernels/ops/fused_moe/block_count.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"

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
    static constexpr int RUN = SCALING != MOE_PER_BLOCK ? BATCH : ceil_div(GROUP_PIECES, 4);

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
            if (SCALING != MOE_PER_BLOCK) {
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
                scale *= block.scales[SCALING == MOE_PER_BLOCK
                                          ? start / GROUP_PIECES + 4 * first / GROUP_PIECES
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

template <bool IS_UP> DEVICE void stage_operand(const Block<IS_UP> &block)
{
    using Input = typename Block<IS_UP>::Input;
    const moe_product &product = block.product;
    const Input *all = static_cast<const Input *>(product.input);
    int depth = FP8 ? 2 * product.depth : product.depth;
    const Input *own =
        all + u64(IS_UP ? block.first_slot / product.routing.topk : block.first_slot) * depth;
    if constexpr (FP8) {
        float tensor_scale = SCALING == MOE_STATIC ? *product.input_scales : 0;
        if (SCALING == MOE_PER_TENSOR) {
            u64 rows = IS_UP ? product.routing.tokens : product.routing.slots;
            tensor_scale =
                scale_for(block_magnitude(all, rows * block.pieces, partials->maxima), false);
        }
        RowsToQuantise<Input> rows = {own, block.operand, block.scales, block.terms, depth};
        rows.run(tensor_scale, product.e8m0, warp_index(), block.warps);
    } else {
#pragma unroll 4
        for (int i = threadIdx.x; i < block.terms * block.pieces; i += 32 * block.warps)
            block.operand[i] = __ldcg(reinterpret_cast<const uint4 *>(own) + i);
    }
    __syncthreads();
}

// Lanes 0 to 15 of the first warp end up with one row's sum each. Lane k holds term k.
template <typename Weights, bool IS_UP, typename Await>
DEVICE float sum_rows(const Block<IS_UP> &block, int expert, float weight, Await await_operand)
{
    int warps = block.warps;
    int batches = block.terms * Weights::per_row(block);
    int warp = warp_index();
    float sums[2] = {};
    // No warp is without a batch.
#pragma unroll 1
    for (int index = warp; index < batches; index += warps) {
        Weights batch(block, index, expert);
        if (index < warps) {
            await_operand();
            stage_operand(block);
        }
        batch.multiply(block, __shfl_sync(ALL_LANES, weight, batch.term), sums);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
        sums[half] += __shfl_xor_sync(ALL_LANES, sums[half], 1);
        sums[half] += __shfl_xor_sync(ALL_LANES, sums[half], 2);
        if (lane_index() % 4 == 0)
            partials->sums[warp][8 * half + lane_index() / 4] = sums[half];
    }
    __syncthreads();
    float total = 0;
#pragma unroll
    for (int other = 0; other < MOE_GEMV_MAX_WARPS; other++)
        if (other < warps)
            total += partials->sums[other][lane_index() % 16];
    return total;
}

template <bool IS_UP> DEVICE void store(const Block<IS_UP> &block, float value)
{
    using Output = typename Block<IS_UP>::Output;
    int feature = block.first_feature + threadIdx.x;
    if (threadIdx.x >= block.FEATURES || feature >= block.product.features)
        return;
    Output *row = static_cast<Output *>(block.product.output) +
                  u64(block.output_row) * block.product.features;
    row[feature] = FP8 && IS_UP ? Output(value) : Output(element(pack(value, 0)));
}

// The first warp stores the results. `await_operand` runs when the first weights are on their way.
template <bool IS_UP, typename Await>
DEVICE void run_block(const Block<IS_UP> &block, Await await_operand)
{
    const moe_product &product = block.product;
    const moe_routing &routing = product.routing;
    int slot = block.first_slot + min(lane_index(), block.terms - 1);
    int expert = local_expert(routing, routing.expert_ids[slot]);
    float weight = IS_UP && !WEIGHS_INPUT ? 1 : routing.expert_weights[slot];
    if (IS_UP && expert < 0)
        return store(block, 0);
    if (!IS_UP)
        weight = expert < 0 ? 0 : output_weight(routing, weight);
    float total = PACKED ? sum_rows<PackedBatch<IS_UP>>(block, expert, weight, await_operand)
                         : sum_rows<Batch<IS_UP>>(block, expert, weight, await_operand);
    if (threadIdx.x >= 32)
        return;
    for (int term = 0; BIAS && term < block.terms; term++) {
        int owner = max(__shfl_sync(ALL_LANES, expert, term), 0);
        total += (IS_UP ? 1 : __shfl_sync(ALL_LANES, weight, term)) *
                 row_bias(product, block.row(owner, lane_index() % 16));
    }
    float up = __shfl_down_sync(ALL_LANES, total, 8);
    store(block,
          HAS_GATE<IS_UP> ? activate_gated(product, total, up) : activate_ungated<IS_UP>(total));
}

#if ONE_LAUNCH
static_assert(!FP8, "a scale for a whole tensor takes every warp of a block");

template <bool IS_UP>
DEVICE Block<IS_UP> numbered_block(const moe_product &product, u32 number, int warps)
{
    u32 strips = ceil_div(product.features, Block<IS_UP>::FEATURES);
    return {product, number % strips, number / strips, warps};
}

// The up product's blocks come first, so they have all started when one of the others waits.
extern "C" __global__ void __launch_bounds__(32 * MOE_GEMV_MAX_WARPS)
    moe_multiply(const __grid_constant__ moe_product up, const __grid_constant__ moe_product down,
                 moe_gemv_grid grid)
{
    bool is_up = blockIdx.x < grid.up_blocks;
    if (warp_index() >= (is_up ? grid.up_warps : grid.down_warps))
        return;
    await_previous_kernel();
    admit_next_kernel();
    BlockCount count{up.routing.pieces_done};
    if (is_up) {
        if (threadIdx.x == 32 * grid.up_warps - 1)
            count.start();
        run_block(numbered_block<true>(up, blockIdx.x, grid.up_warps), [] {});
        __syncthreads();
        if (threadIdx.x == 0)
            count.add();
        return;
    }
    run_block(numbered_block<false>(down, blockIdx.x - grid.up_blocks, grid.down_warps), [&] {
        if (threadIdx.x == 0)
            count.await(grid.up_blocks);
        __syncthreads();
    });
    if (threadIdx.x == 0)
        count.leave(gridDim.x);
}
#else
extern "C" __global__ void __launch_bounds__(32 * MOE_GEMV_MAX_WARPS)
    moe_multiply(const __grid_constant__ moe_product product)
{
    // The down product starts only after the up product's wait, so it reads the routing without
    // one.
    auto await = [](bool now) {
        if (now) {
            await_previous_kernel();
            admit_next_kernel();
        }
    };
    await(UP);
    run_block(Block<UP>{product, blockIdx.x, blockIdx.y, int(blockDim.x / 32)},
              [=] { await(!UP); });
}
#endif
