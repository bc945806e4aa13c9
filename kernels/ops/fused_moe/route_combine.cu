// The steps around the products: sorting slots by expert, and the weighted sum.
//
// Macro, beside those of layer.cuh: TOPK.
#include "kernels/device/chain.cuh"
#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"
#include "kernels/ops/fused_moe/totals.cuh"

// Each block counts all slots and places its own share, so that blocks never wait for each other.
// The order within an expert varies from run to run; no result depends on it. Blocks past
// the first `sorters` quantise the input and clear the totals meanwhile.
extern "C" __global__ void __launch_bounds__(MOE_ROUTE_THREADS)
    moe_route(moe_routing routing, int sorters, moe_quantisation input)
{
    constexpr int BATCH = 16;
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
    int end = min(begin + share, routing.slots);
    if (begin + threadIdx.x < end)
        prefetch(routing.expert_weights + begin + threadIdx.x);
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

    for (int slot = begin + threadIdx.x; slot < end; slot += MOE_ROUTE_THREADS) {
        int id = local_expert(routing, routing.expert_ids[slot]);
        int row = -1;
        if (id >= 0) {
            row = starts[id] + atomicAdd(earlier + id, 1);
            routing.sources[row] = make_source(routing, slot, routing.expert_weights[slot]);
        }
        routing.slot_rows[slot] = row;
    }
    if (blockIdx.x > 0)
        return;
    if (threadIdx.x == 0) {
        routing.expert_rows[routing.experts] = starts[routing.experts];
        *routing.tiles_claimed = 0;
    }
    for (int expert = threadIdx.x; expert < routing.experts; expert += MOE_ROUTE_THREADS) {
        routing.expert_rows[expert] = starts[expert + 1] - starts[expert];
        routing.pieces_done[expert] = 0;
    }
    if (SCALING == MOE_PER_TENSOR && threadIdx.x < MOE_MAXIMA)
        routing.maxima[threadIdx.x] = 0;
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

// Of the lanes that sum a token, lane k holds its k-th choice, and every LANES-th after that.
class Choices
{
    static constexpr int LANES = MOE_COMBINE_LANES;
    int rows[ceil_div(TOPK, LANES)];
    float weights[ceil_div(TOPK, LANES)];

  public:
    DEVICE Choices(const moe_routing &routing, int token)
    {
#pragma unroll
        for (int i = 0; i < ceil_div(TOPK, LANES); i++) {
            int k = i * LANES + lane_index() % LANES;
            bool inside = token < routing.tokens && k < TOPK;
            rows[i] = inside ? __ldcg(routing.slot_rows + token * TOPK + k) : -1;
            float weight = inside ? routing.expert_weights[token * TOPK + k] : 0;
            weights[i] = rows[i] >= 0 ? output_weight(routing, weight) : 0;
        }
    }

    DEVICE int row(int k) const
    {
        return __shfl_sync(ALL_LANES, rows[k / LANES], k, LANES);
    }

    DEVICE float weight(int k) const
    {
        return __shfl_sync(ALL_LANES, weights[k / LANES], k, LANES);
    }
};

DEVICE void add_piece(float (&sums)[8], uint4 piece, float weight)
{
    u32 pairs[] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
    for (int i = 0; i < 8; i++)
        sums[i] += weight * to_float(element(pairs[i / 2] >> i % 2 * 16));
}

DEVICE uint4 weighted_sum(const element *column, int hidden, const Choices &choices, bool inside)
{
    constexpr int MOST_LOADS = 10;
    constexpr int BATCH = ceil_div(TOPK, ceil_div(TOPK, MOST_LOADS));
    float sums[8] = {};
#pragma unroll
    for (int first = 0; first < TOPK; first += BATCH) {
        uint4 pieces[BATCH] = {};
#pragma unroll
        for (int k = first; k < min(first + BATCH, TOPK); k++)
            if (int row = choices.row(k); row >= 0 && inside)
                pieces[k - first] = load_last_use(column + u64(row) * hidden);
#pragma unroll
        for (int k = first; k < min(first + BATCH, TOPK); k++)
            add_piece(sums, pieces[k - first], choices.weight(k));
    }
    return {pack(sums[0], sums[1]), pack(sums[2], sums[3]), pack(sums[4], sums[5]),
            pack(sums[6], sums[7])};
}

// A thread sums one piece, in the order of its token's choices, so the result is the same in every
// run.
extern "C" __global__ void __launch_bounds__(MOE_COMBINE_THREADS, 6)
    moe_combine(moe_routing routing, const element *rows, element *output)
{
    constexpr int LANES = MOE_COMBINE_LANES;
    u32 chunks = ceil_div(routing.hidden, 8 * LANES);
    u32 chunk = blockIdx.x * (MOE_COMBINE_THREADS / LANES) + threadIdx.x / LANES;
    int token = chunk / chunks;
    int feature = 8 * (chunk % chunks * LANES + threadIdx.x % LANES);
    bool inside = token < routing.tokens && feature < routing.hidden;
    Choices choices(routing, token);
    await_previous_kernel();
    uint4 sum = weighted_sum(rows + feature, routing.hidden, choices, inside);
    if (inside)
        *reinterpret_cast<uint4 *>(output + u64(token) * routing.hidden + feature) = sum;
}
