// How a block of a Hopper kernel starts, and divides into its loading and multiplying warpgroups.
//
// Macros, beside those of tiles.cuh and producer.cuh: CONSUMERS (1 or 2), PINGPONG, and RESIDENT
// (how many blocks an SM has registers for).
#pragma once

#include "kernels/ops/fused_moe/multiply.cuh"

constexpr bool MOVES_REGISTERS = RESIDENT == 2 || (CONSUMERS == 2 && SUM_REGISTERS > 96);
constexpr bool FOUR_CONSUMERS = RESIDENT == 2 && CONSUMERS == 2; // share the SM
constexpr int PRODUCER_REGISTERS = FOUR_CONSUMERS && SUM_REGISTERS > 48    ? 32
                                   : FOUR_CONSUMERS || SUM_REGISTERS > 176 ? 40
                                                                           : 56;
// A block is launched with its share of 64 Ki registers, rounded down to eight a thread.
constexpr int LAUNCHED_REGISTERS = 512 / (RESIDENT * (1 + CONSUMERS)) / 8 * 8;
constexpr int CONSUMER_REGISTERS =
    (LAUNCHED_REGISTERS * (1 + CONSUMERS) - PRODUCER_REGISTERS) / CONSUMERS / 8 * 8;

// HBM is idle until the slots are sorted. Only the first blocks fetch, as the others may be waiting
// for the route kernel's SMs.
DEVICE void prefetch_weights(const moe_product &product)
{
    int blocks = min(gridDim.x, 64);
    const moe_prefetch &plan = product.prefetch;
#pragma unroll 1
    for (int piece = blockIdx.x; blockIdx.x < blocks && piece < plan.pieces; piece += blocks)
        tma_prefetch(static_cast<const char *>(product.weights) + u64(piece) * plan.stride,
                     plan.piece_bytes);
}

template <typename Producer, typename Consumer>
DEVICE void run_roles(const moe_product &product, const Maps &maps, Producer producer,
                      Consumer consumer)
{
    Tables tables(product);
    Ring ring{shared_address(tables.scratch->barriers), product.stages};
    int warp = warp_index();
    if (threadIdx.x == blockDim.x - 1) {
        tma_prefetch_map(maps.weights);
#pragma unroll 1
        for (Ring own = ring; own.stage < ring.stages; own.stage++) {
            barrier_init(own.full(), PRODUCER_ARRIVALS);
            barrier_init(own.empty(), 4 * TEAM * CLUSTER);
        }
        barrier_publish();
    }
    if (UP && threadIdx.x == blockDim.x - 33)
        prefetch_weights(product);
    __syncwarp();
    fill_tables(product.routing, tables);
    __syncthreads();
    if (CLUSTER > 1)
        cluster_sync();

    if (warp < 4) {
        if constexpr (MOVES_REGISTERS)
            warpgroup_shrink<PRODUCER_REGISTERS>();
        producer(tables, ring);
    } else {
        if constexpr (MOVES_REGISTERS)
            warpgroup_grow<CONSUMER_REGISTERS>();
        consumer(tables, ring, warp - 4);
    }
}
