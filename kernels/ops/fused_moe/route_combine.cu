// The steps around the products: sorting slots by expert, and the weighted sum.
#include "kernels/device/chain.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"
#include "kernels/ops/fused_moe/totals.cuh"

// Each block counts all slots and places its own share, so that blocks never wait for each other.
// The order within an expert varies from run to run; no result depends on it. Blocks past
// the first `sorters` quantise the input and clear the totals meanwhile.
extern "C" __global__ void __launch_bounds__(MOE_ROUTE_THREADS)
    moe_route(moe_routing routing, int sorters, moe_quantisation input)
{
    constexpr int BATCH = 8;
    extern __shared__ int tables[];
    int *earlier = tables;
    int *later = earlier + routing.experts;
    int *starts = later + routing.experts;

    admit_next_kernel();
    await_previous_kernel();
    if (blockIdx.x >= sorters) {
        int others = gridDim.x - sorters;
        int warp = warp_index() * others + blockIdx.x - sorters;
        if constexpr (FP8)
            quantise<element>(input, warp, MOE_ROUTE_THREADS / 32 * others);
        if (routing.totals)
            clear_totals(routing, warp, MOE_ROUTE_THREADS / 32 * others);
        return;
    }
    int share = ceil_div(routing.slots, sorters);
    int begin = blockIdx.x * share;
    for (int i = threadIdx.x; i < 2 * routing.experts; i += MOE_ROUTE_THREADS)
        tables[i] = 0;
    __syncthreads();

    for (int first = threadIdx.x; first < routing.slots; first += BATCH * MOE_ROUTE_THREADS) {
        int ids[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            int slot = first + i * MOE_ROUTE_THREADS;
            ids[i] = slot < routing.slots ? routing.expert_ids[slot] : -1;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (int id = local_expert(routing, ids[i]); id >= 0)
                atomicAdd((first + i * MOE_ROUTE_THREADS < begin ? earlier : later) + id, 1);
    }
    __syncthreads();
    if (threadIdx.x < 32)
        warp_prefix_sums(routing.experts, starts, [&](int e) { return earlier[e] + later[e]; });
    __syncthreads();

    int end = min(begin + share, routing.slots);
    for (int slot = begin + threadIdx.x; slot < end; slot += MOE_ROUTE_THREADS) {
        int id = local_expert(routing, routing.expert_ids[slot]);
        int row = -1;
        if (id >= 0) {
            row = starts[id] + atomicAdd(earlier + id, 1);
            routing.sources[row] = make_source(routing, slot, routing.expert_weights[slot]);
        }
        routing.slot_rows[slot] = row;
    }
    if (blockIdx.x == 0 && threadIdx.x == 0)
        routing.expert_rows[routing.experts] = starts[routing.experts];
    if (blockIdx.x == 0)
        for (int expert = threadIdx.x; expert < routing.experts; expert += MOE_ROUTE_THREADS) {
            routing.expert_rows[expert] = starts[expert + 1] - starts[expert];
            routing.pieces_done[expert] = 0;
        }
}

// Copies each token to its rows, for an up product that does not gather. A block takes a token.
// Rows in fp8 lie as far apart as the 16-bit results that will replace them.
extern "C" __global__ void __launch_bounds__(MOE_COMBINE_THREADS)
    moe_spread(moe_routing routing, const uint4 *input, uint4 *rows)
{
    constexpr int BATCH = 4;
    int pitch = routing.hidden / 8;
    int pieces = FP8 ? pitch / 2 : pitch;
    await_previous_kernel();
    admit_next_kernel();
    for (int token = blockIdx.x; token < routing.tokens; token += gridDim.x) {
        for (int first = threadIdx.x; first < pieces; first += BATCH * MOE_COMBINE_THREADS) {
            uint4 values[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (int piece = first + i * MOE_COMBINE_THREADS; piece < pieces)
                    values[i] = __ldcs(input + u64(token) * pieces + piece);
            for (int k = 0; k < routing.topk; k++) {
                int row = __ldcg(routing.slot_rows + token * routing.topk + k);
#pragma unroll
                for (int i = 0; i < BATCH; i++)
                    if (int piece = first + i * MOE_COMBINE_THREADS; piece < pieces && row >= 0)
                        rows[u64(row) * pitch + piece] = values[i];
            }
        }
    }
}

// Lane k of a warp holds a token's k-th choice.
struct Choice {
    int row = -1;
    float weight = 0;
};

DEVICE void add_piece(float (&sums)[8], uint4 piece, float weight)
{
    u32 pairs[] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
    for (int i = 0; i < 8; i++)
        sums[i] += weight * to_float(element(pairs[i / 2] >> i % 2 * 16));
}

DEVICE uint4 weighted_sum(const element *column, int hidden, Choice choice, int topk, bool inside)
{
    constexpr int BATCH = TOPK_BATCH;
    float sums[8] = {};
#pragma unroll 1
    for (int first = 0; first < topk; first += BATCH) {
        uint4 pieces[BATCH] = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            int row = __shfl_sync(ALL_LANES, choice.row, first + i);
            if (row >= 0 && inside)
                pieces[i] = __ldcg(reinterpret_cast<const uint4 *>(column + u64(row) * hidden));
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            add_piece(sums, pieces[i], __shfl_sync(ALL_LANES, choice.weight, first + i));
    }
    return {pack(sums[0], sums[1]), pack(sums[2], sums[3]), pack(sums[4], sums[5]),
            pack(sums[6], sums[7])};
}

// Sums in the order of the token's choices, so the result is the same in every run.
extern "C" __global__ void __launch_bounds__(MOE_COMBINE_THREADS)
    moe_combine(moe_routing routing, const element *rows, element *output)
{
    int hidden = routing.hidden;
    constexpr int WARPS = MOE_COMBINE_THREADS / 32;
    u32 chunks = ceil_div(hidden, MOE_COMBINE_FEATURES);
    u32 items = routing.tokens * chunks;
    auto fetch = [&](u32 item) {
        Choice choice;
        if (item < items && lane_index() < routing.topk) {
            int slot = item / chunks * routing.topk + lane_index();
            choice = {__ldcg(routing.slot_rows + slot), routing.expert_weights[slot]};
        }
        return choice;
    };

    u32 item = blockIdx.x * WARPS + threadIdx.x / 32;
    Choice next = fetch(item);
    await_previous_kernel();
    for (; item < items; item += gridDim.x * WARPS) {
        Choice choice = {next.row, next.row >= 0 ? output_weight(routing, next.weight) : 0.0f};
        next = fetch(item + gridDim.x * WARPS);
        int feature = item % chunks * MOE_COMBINE_FEATURES + lane_index() * 8;
        uint4 sum = weighted_sum(rows + feature, hidden, choice, routing.topk, feature < hidden);
        if (feature < hidden)
            *reinterpret_cast<uint4 *>(output + u64(item / chunks) * hidden + feature) = sum;
    }
}
