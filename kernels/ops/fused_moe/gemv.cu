// Both products for a few slots, each of which reads its expert's weights by itself. Nothing is
// sorted, the operands are quantised on the way in, and the down product also does the sum: two
// launches, or with ONE_LAUNCH one, and weights that go straight from memory into registers.
//
// A block takes 16 weight rows and its warps share their depth, in batches of BLOCK_K words. The up
// product's block has one term, its slot. The down product's has one for each choice of its token.
#include "kernels/device/chain.cuh"
#include "kernels/ops/fused_moe/activation.cuh"
#include "kernels/ops/fused_moe/block_count.cuh"
#include "kernels/ops/fused_moe/gemv_batch.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"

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
        // In one launch, a block's spare warps have left.
        u32 threads = ONE_LAUNCH ? 32 * block.warps : blockDim.x;
#pragma unroll 4
        for (int i = threadIdx.x; i < block.terms * block.pieces; i += threads)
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
