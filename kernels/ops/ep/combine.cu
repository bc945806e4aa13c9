// Combine: ep_offer makes a rank's results available, and ep_gather sums each token's. A rank
// either pushes its results to their tokens' ranks or leaves them to be pulled. It says which at
// the barrier, so the ranks' configs need not agree.
#include "kernels/device/chain.cuh"
#include "kernels/ops/ep/pieces.cuh"
#include "kernels/ops/ep/rank_barrier.cuh"
#include "kernels/ops/ep/wire.cuh"

constexpr int PUSH_UNROLL = EP_PUSH_UNROLL(UNROLL);

// A cast applies to every result, so that a sum does not depend on where its token lives.
DEVICE bool is_pushed(const ep_launch &launch, int home)
{
    return WIRE_FP8 || (launch.push && home != own_rank(launch).rank);
}

DEVICE void push_results(const ep_launch &launch)
{
    const ep_rank &own = own_rank(launch);
    const ep_peer &self = launch.peers[own.rank];
    int rows = *own.received;
    // Rows are sorted by source. Starting apart keeps the ranks from all writing to one peer.
    int start = rows / RANKS * own.rank;
    auto rotated = [&](int row) { return row + start - (row + start < rows ? 0 : rows); };
    for_each_piece<PUSH_UNROLL>(
        launch, rows, [&](int row) { return self.origins[rotated(row)]; },
        [&](const RowPiece<PUSH_UNROLL> &piece, ep_origin origin) {
            if (!is_pushed(launch, origin.rank))
                return;
            uint4 vectors[PUSH_UNROLL] = {};
            piece.read(vectors, self.results, rotated(piece.row));
            Wire wires[PUSH_UNROLL];
#pragma unroll
            for (int i = 0; i < PUSH_UNROLL; i++)
                wires[i] = to_wire(vectors[i]);
            piece.write(launch.peers[origin.rank].returns, origin.token * RANKS + own.rank, wires);
        });
}

extern "C" __global__ void __launch_bounds__(32 * EP_MAX_WARPS)
    ep_offer(const __grid_constant__ ep_launch launch)
{
    admit_next_kernel();
    if (group_is_broken(launch))
        return;
    if (launch.push)
        push_results(launch);
    if (launch.push && !finished_last(launch))
        return;
    if (lane_index() < RANKS)
        *notes_for_peer(launch) = is_pushed(launch, lane_index());
    rank_barrier(launch);
}

// Lane r learns the token's row at rank r, and lane k its k-th expert and weight.
struct Routing {
    int slot;
    int expert;
    float weight;
};

DEVICE Routing look_up_routing(const ep_launch &launch, int token)
{
    const ep_rank &own = own_rank(launch);
    Routing routing = {slot_of_lane(own, token), -1, 0};
    if (own.expert_weights && lane_index() < launch.topk) {
        routing.expert = own.expert_ids[token * launch.topk + lane_index()];
        routing.weight = own.expert_weights[token * launch.topk + lane_index()];
    }
    return routing;
}

// Lane r adds up the weights of the token's experts at rank r.
DEVICE float weight_of_lane(const ep_launch &launch, Routing routing)
{
    if (!own_rank(launch).expert_weights)
        return 1;
    float total = 0;
#pragma unroll 4
    for (int k = 0; k < launch.topk; k++) {
        int expert = __shfl_sync(ALL_LANES, routing.expert, k);
        float weight = __shfl_sync(ALL_LANES, routing.weight, k);
        total += local_expert(launch, expert, lane_index()) < 0 ? 0 : weight;
    }
    return total;
}

// Sums in fp32 and in the order of the ranks, so every config gives the same bits.
DEVICE void gather_piece(const ep_launch &launch, const RowPiece<UNROLL> &piece, Routing routing,
                         u32 pushers)
{
    const ep_rank &own = own_rank(launch);
    const char *returns = launch.peers[own.rank].returns;
    Wire wires[RANKS][UNROLL] = {};
#pragma unroll
    for (int rank = 0; rank < RANKS; rank++) {
        int slot = __shfl_sync(ALL_LANES, routing.slot, rank);
        bool pushed = pushers >> rank & 1;
        piece.read(wires[rank], pushed ? returns : launch.peers[rank].results,
                   pushed ? piece.row * RANKS + rank : slot, slot >= 0);
    }
    float weight_by_lane = weight_of_lane(launch, routing);
    float2 sums[UNROLL][4] = {};
#pragma unroll
    for (int rank = 0; rank < RANKS; rank++) {
        float weight = __shfl_sync(ALL_LANES, weight_by_lane, rank);
#pragma unroll
        for (int i = 0; i < 4 * UNROLL; i++) {
            float2 pair = pair_from_wire(wires[rank][i / 4], i % 4);
            float2 &sum = sums[i / 4][i % 4];
            sum = {fmaf(weight, pair.x, sum.x), fmaf(weight, pair.y, sum.y)};
        }
    }
    uint4 vectors[UNROLL];
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
        auto packed = [&](int pair) { return pack(sums[i][pair].x, sums[i][pair].y); };
        vectors[i] = {packed(0), packed(1), packed(2), packed(3)};
    }
    piece.write(own.output, piece.row, vectors);
}

// Its barrier tells each rank that its results and the peers' returns may be written again.
extern "C" __global__ void __launch_bounds__(32 * EP_MAX_WARPS)
    ep_gather(const __grid_constant__ ep_launch launch)
{
    await_previous_kernel();
    bool pushed = lane_index() < RANKS && __ldcg(own_signals(launch).notes[lane_index()]);
    if (group_is_broken(launch))
        return;
    u32 pushers = WIRE_FP8 ? ALL_LANES : __ballot_sync(ALL_LANES, pushed);
    for_each_piece<UNROLL>(
        launch, own_rank(launch).tokens, [&](int token) { return look_up_routing(launch, token); },
        [&](const RowPiece<UNROLL> &piece, Routing routing) {
            gather_piece(launch, piece, routing, pushers);
        });
    if (finished_last(launch))
        rank_barrier(launch);
}
