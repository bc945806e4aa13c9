// Dispatch: ep_route gives each token its row at every rank that needs it, and ep_send writes it
// there. A rank's rows are dense, in the order of source rank and then token.
#include "kernels/device/chain.cuh"
#include "kernels/ops/ep/pieces.cuh"
#include "kernels/ops/ep/rank_barrier.cuh"

struct alignas(RANKS < 4 ? 8 : 16) Slots {
    int at[RANKS];
};

// A bit for each rank that holds one of the token's experts.
DEVICE u32 destinations(const ep_launch &launch, int token)
{
    const int *experts = own_rank(launch).expert_ids + token * launch.topk;
    u32 mask = 0;
#pragma unroll 8
    for (int k = 0; k < launch.topk; k++) {
        u32 rank = u32(experts[k]) / u32(launch.local_experts);
        mask |= rank < RANKS ? 1 << rank : 0;
    }
    return mask;
}

// Lane r counts the tokens for rank r. Each token's mask waits in its slots for assign_slots.
DEVICE int count_tokens(const ep_launch &launch, int begin, int end)
{
    int count = 0;
    for (int token = begin + lane_index(); token - lane_index() < end; token += 32) {
        u32 mask = token < end ? destinations(launch, token) : 0;
        if (token < end)
            own_rank(launch).slots[token * RANKS] = mask;
#pragma unroll
        for (int rank = 0; rank < RANKS; rank++) {
            u32 going = __ballot_sync(ALL_LANES, mask >> rank & 1);
            count += rank == lane_index() ? __popc(going) : 0;
        }
    }
    return count;
}

DEVICE void assign_slots(const ep_rank &own, int begin, int end, Slots next)
{
    for (int token = begin + lane_index(); token - lane_index() < end; token += 32) {
        u32 mask = token < end ? own.slots[token * RANKS] : 0;
        Slots slots;
#pragma unroll
        for (int rank = 0; rank < RANKS; rank++) {
            u32 going = __ballot_sync(ALL_LANES, mask >> rank & 1);
            int before = __popc(going & ((1u << lane_index()) - 1));
            slots.at[rank] = mask >> rank & 1 ? next.at[rank] + before : -1;
            next.at[rank] += __popc(going);
        }
        if (token < end)
            reinterpret_cast<Slots *>(own.slots)[token] = slots;
    }
}

// One warp turns each warp's counts into its first rows. The barrier that brings the peers' counts
// also says that they have finished with the rows of the dispatch before.
DEVICE void agree_on_rows(const ep_launch &launch, Slots *warps)
{
    const ep_rank &own = own_rank(launch);
    int peer = lane_index();
    int warp_count = blockDim.x / 32;
    int total = 0;
    for (int warp = 0; peer < RANKS && warp < warp_count; warp++)
        total += warps[warp].at[peer];
#pragma unroll
    for (int rank = 0; rank < RANKS; rank++) {
        int count = __shfl_sync(ALL_LANES, total, rank);
        if (peer < RANKS)
            notes_for_peer(launch)[rank] = count;
    }
    rank_barrier(launch);
    if (peer >= RANKS)
        return;

    int next = 0;
    int received = 0;
#pragma unroll
    for (int source = 0; source < RANKS; source++) {
        int count = __ldcg(&own_signals(launch).notes[source][peer]);
        next += source < own.rank ? count : 0;
        received += count;
    }
    if (peer == own.rank)
        *own.received = group_is_broken(launch) ? 0 : received;
    for (int warp = 0; warp < warp_count; warp++) {
        int count = warps[warp].at[peer];
        warps[warp].at[peer] = next;
        next += count;
    }
}

// One block for each rank, and a run of tokens for each warp.
extern "C" __global__ void __launch_bounds__(32 * EP_ROUTE_WARPS)
    ep_route(const __grid_constant__ ep_launch launch)
{
    extern __shared__ Slots warps[];
    admit_next_kernel();
    const ep_rank &own = own_rank(launch);
    bool broken = group_is_broken(launch);
    int warp = warp_index();
    int share = 32 * ceil_div(own.tokens, blockDim.x);
    int begin = warp * share;
    int end = min(begin + share, own.tokens);

    int count = count_tokens(launch, begin, end);
    if (lane_index() < RANKS)
        warps[warp].at[lane_index()] = count;
    if (__syncthreads_or(broken))
        return;
    if (warp == 0)
        agree_on_rows(launch, warps);
    __syncthreads();
    assign_slots(own, begin, end, warps[warp]);
}

// What goes with a token's row: its experts, their weights, its origin and its scales.
DEVICE void send_labels(const ep_launch &launch, int token, int slot_by_lane)
{
    const ep_rank &own = own_rank(launch);
    int lane = lane_index();
    bool chosen = lane < launch.topk;
    int expert = chosen ? own.expert_ids[token * launch.topk + lane] : -1;
    float weight = chosen ? own.expert_weights[token * launch.topk + lane] : 0;
    if (slot_by_lane >= 0)
        launch.peers[lane].origins[slot_by_lane] = {own.rank, token};
#pragma unroll 1
    for (int rank = 0; rank < RANKS; rank++) {
        int slot = __shfl_sync(ALL_LANES, slot_by_lane, rank);
        if (slot >= 0 && chosen) {
            int local = local_expert(launch, expert, rank);
            launch.peers[rank].expert_ids[slot * launch.topk + lane] = local;
            launch.peers[rank].expert_weights[slot * launch.topk + lane] = local < 0 ? 0 : weight;
        }
    }
#pragma unroll 1
    for (int word = lane; word - lane < launch.scale_words; word += 32) {
        bool inside = word < launch.scale_words;
        u32 scale = inside ? own.scales[u64(token) * launch.scale_words + word] : 0;
#pragma unroll 1
        for (int rank = 0; rank < RANKS; rank++) {
            int slot = __shfl_sync(ALL_LANES, slot_by_lane, rank);
            if (slot >= 0 && inside)
                launch.peers[rank].scales[u64(slot) * launch.scale_words + word] = scale;
        }
    }
}

// A piece is read once, however many ranks it goes to.
extern "C" __global__ void __launch_bounds__(32 * EP_MAX_WARPS)
    ep_send(const __grid_constant__ ep_launch launch)
{
    await_previous_kernel();
    if (group_is_broken(launch))
        return;
    const ep_rank &own = own_rank(launch);
    for_each_piece<UNROLL>(
        launch, own.tokens, [&](int token) { return slot_of_lane(own, token); },
        [&](const RowPiece<UNROLL> &piece, int slot_by_lane) {
            uint4 vectors[UNROLL] = {};
            piece.read(vectors, own.input, piece.row);
            if (piece.first < 32)
                send_labels(launch, piece.row, slot_by_lane);
#pragma unroll
            for (int rank = 0; rank < RANKS; rank++) {
                int slot = __shfl_sync(ALL_LANES, slot_by_lane, rank);
                if (slot >= 0)
                    piece.write(launch.peers[rank].rows, slot, vectors);
            }
        });
    if (finished_last(launch))
        rank_barrier(launch);
}
