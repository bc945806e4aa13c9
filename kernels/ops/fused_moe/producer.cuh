// The warpgroup that fills the Hopper kernel's ring. Weights always arrive by TMA.
//
// Macro: GATHERS. With it, all four warps gather tokens by cp.async. Without it, the tokens are
// already sorted and one thread loads them by TMA too, which leaves the tensor cores more of
// shared memory's bandwidth. Block scales always come by cp.async.
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/ops/fused_moe/scales.cuh"
#include "kernels/ops/fused_moe/tokens.cuh"

constexpr bool ALL_LOAD = GATHERS || BLOCK_SCALED;
constexpr bool TAKES_TURNS = PACKED && GATHERS && BLOCK_M <= 32; // see producer_turns.cuh
constexpr int PRODUCER_ARRIVALS = 1 + (TAKES_TURNS ? 32 : ALL_LOAD ? 128 : 0);

struct Maps {
    TensorMap weights;
    // One box for each height that a tile can have: several small loads are slower than one.
    TensorMap tokens[GATHERS ? 1 : BLOCK_M / 16];
};

DEVICE u32 stage_address(const Ring &ring)
{
    return shared_address(shared_memory) + ring.stage * STAGE_BYTES;
}

// A warp that multiplies is done with a stage. Electing saves the unpacking loops a register.
DEVICE void release(u32 empty)
{
    if (CLUSTER == 1 && (PACKED ? elect_one() : lane_index() == 0))
        barrier_arrive(empty);
    if (CLUSTER > 1 && lane_index() < CLUSTER)
        barrier_arrive_at(empty, lane_index());
}

// Each block of a cluster fetches its share of the weights for all of them.
DEVICE void load_weights(const TensorMap &map, const Tile &tile, const Ring &ring, int step)
{
    int rank = blockIdx.x % CLUSTER;
    int feature = tile.first_feature + rank * (TILE_FEATURES / CLUSTER);
    int token_rows = GATHERS ? 0 : ceil_div(tile.rows, 16) * 16;
    u64 policy = l2_policy(tile.evicts_weights);
    barrier_expect(ring.full(), LOADED_WEIGHT_BYTES + SLABS * token_rows * SLAB_ROW_BYTES);
    if (PACKED)
        return tma_load_whole_rows(stage_address(ring), map, ring.full(), policy, step * SLABS,
                                   feature / STRIP_FEATURES<UP>, tile.expert);
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++) {
        u32 target =
            stage_address(ring) + slab * WEIGHT_SLAB_BYTES + rank * (WEIGHT_SLAB_BYTES / CLUSTER);
        int k = step * BLOCK_K + slab * SLAB_K;
        if (GATED)
            tma_load_interleaved<CLUSTER>(target, map, ring.full(), policy, k, feature / 8,
                                          tile.expert);
        else
            tma_load<CLUSTER>(target, map, ring.full(), policy, k, feature, tile.expert);
    }
}

DEVICE void load_sorted_tokens(const Maps &maps, const Tile &tile, const Ring &ring, int step)
{
    if (tile.rows == 0)
        return;
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
        tma_load<1>(stage_address(ring) + WEIGHT_BYTES + slab * TOKEN_SLAB_BYTES,
                    maps.tokens[(tile.rows - 1) / 16], ring.full(), l2_policy(false),
                    step * BLOCK_K + slab * SLAB_K, tile.first_row, 0);
}

DEVICE void fill_gathering(const moe_product &product, const Maps &maps, const Tables &tables,
                           const Tile &tile, const ScaleLoader &scales, Ring &ring, int steps,
                           int early_steps)
{
    TokenLoader<128> tokens(product, tables, tile);
    bool leads = warp_index() == 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++, ring.advance()) {
        ring.await_empty();
        if (leads && step >= early_steps && elect_one())
            load_weights(maps.weights, tile, ring, step);
        __syncwarp();
        tokens.load(stage_address(ring), step);
        scales.load(ring.stage, step);
        barrier_arrive_after_copies(ring.full());
    }
}

DEVICE void fill_sorted(const moe_product &product, const Maps &maps, const Tables &tables,
                        const Tile &tile, const ScaleLoader &scales, Ring &ring, int steps,
                        int early_steps)
{
    if (!UP && product.overlap) {
        await_expert(product, tables, tile.expert);
        // The copy engine must see what ordinary stores wrote.
        asm volatile("fence.proxy.async.global;" ::: "memory");
    }
    bool leads = !ALL_LOAD || warp_index() == 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++, ring.advance()) {
        ring.await_empty();
        if (leads && elect_one()) {
            if (step >= early_steps)
                load_weights(maps.weights, tile, ring, step);
            load_sorted_tokens(maps, tile, ring, step);
        }
        __syncwarp();
        scales.load(ring.stage, step);
        if (ALL_LOAD)
            barrier_arrive_after_copies(ring.full());
    }
}

// Weights depend on no kernel, so they fill the ring while the up product finishes.
DEVICE void load_early_weights(const Maps &maps, const Tile &tile, Ring ring, int steps)
{
    if (warp_index() == 0 && elect_one()) {
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance())
            load_weights(maps.weights, tile, ring, step);
    }
    __syncwarp();
}

// Lane 0 gets the answer while a tile's loads are issued. The compiler would wait for that of an
// atomicAdd at once.
DEVICE int claim_tile(const moe_product &product, bool claims)
{
    return claims && lane_index() == 0 ? atomicInc(product.routing.tiles_claimed, ~0u >> 1) : 0;
}

DEVICE void list_claim(const Schedule &schedule, int answer)
{
    int number = schedule.claimed(uniform(answer));
    if (CLUSTER == 1 && lane_index() == 0)
        *schedule.next_claim() = number;
    if (CLUSTER > 1 && lane_index() < CLUSTER)
        store_shared_at(shared_address(const_cast<int *>(schedule.next_claim())), lane_index(),
                        number);
}

DEVICE void produce(const moe_product &product, const Maps &maps, const Tables &tables, Ring ring,
                    int warp_features)
{
    if (!ALL_LOAD && warp_index() > 0)
        return await_up_product(product);
    Schedule schedule(product, tables);
    int steps = ceil_div(product.depth, BLOCK_K);
    for (bool first = true; !schedule.done(); schedule.advance(), first = false) {
        bool claims = schedule.claims() && warp_index() == 0 && blockIdx.x % CLUSTER == 0;
        int answer = claim_tile(product, claims);
        Tile tile = schedule.tile();
        if (!GATHERS && tile.rows > 0 && elect_one())
            tma_prefetch_map(maps.tokens[(tile.rows - 1) / 16]);
        int early_steps = first && !UP ? min(steps, ring.stages) : 0;
        load_early_weights(maps, tile, ring, early_steps);
        if (first)
            await_up_product(product);
        ScaleLoader scales(product, tables, tile, warp_features);
        if constexpr (GATHERS)
            fill_gathering(product, maps, tables, tile, scales, ring, steps, early_steps);
        else
            fill_sorted(product, maps, tables, tile, scales, ring, steps, early_steps);
        if (claims)
            list_claim(schedule, answer);
    }
    copy_commit();
    copy_wait<0>();
}
