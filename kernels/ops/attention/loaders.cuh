// The two warps of the Hopper kernel that move data: one for queries and outputs, one for keys
// and values. Neither waits for the other, so each runs ahead into the next tile.
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/ops/attention/tiles.cuh"

// Each is (column, row, head, batch).
struct TensorMaps {
    TensorMap of[ATTENTION_TENSORS];
};

DEVICE attention_scratch &scratch(const attention_problem &problem)
{
    return *reinterpret_cast<attention_scratch *>(
        shared_memory + problem.query_stages * QUERY_BYTES + problem.stages * BLOCK_BYTES);
}

DEVICE u32 query_address(const Ring &queries)
{
    return shared_address(shared_memory) + queries.stage * QUERY_BYTES;
}

DEVICE u32 block_address(const attention_problem &problem, const Ring &blocks)
{
    return shared_address(shared_memory) + problem.query_stages * QUERY_BYTES +
           blocks.stage * BLOCK_BYTES;
}

template <int COPIES>
DEVICE void load_slab(u32 target, const TensorMap &map, u32 barrier, u64 policy, int4 at)
{
    if constexpr (COPIES == 1)
        asm volatile(TMA_LOAD("4d") ".L2::cache_hint [%0], [%1, {%4, %5, %6, %7}], [%2], %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(at.x), "r"(at.y),
                       "r"(at.z), "r"(at.w)
                     : "memory");
    else
        asm volatile(TMA_LOAD("4d") ".multicast::cluster.L2::cache_hint"
                                    " [%0], [%1, {%4, %5, %6, %7}], [%2], %8, %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(at.x), "r"(at.y),
                       "r"(at.z), "r"(at.w), "h"((unsigned short)((1 << COPIES) - 1))
                     : "memory");
}

// Returns when the stage may be overwritten. Rows past the end are dropped.
DEVICE void store_tile(const TensorMap &map, u32 source, const attention_tile &tile)
{
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
        asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                     " [%0, {%2, %3, %4, %5}], [%1];"
                     :
                     : "l"(&map), "r"(source + slab * QUERY_SLAB_BYTES), "r"(slab * SLAB_K),
                       "r"(tile.first_row), "r"(tile.head), "r"(tile.batch)
                     : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

DEVICE void load_tile(const TensorMap &map, const Ring &queries, const attention_tile &tile)
{
    barrier_expect(queries.full(), tile.blocks > 0 ? QUERY_BYTES : 0);
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
        if (tile.blocks > 0)
            load_slab<1>(query_address(queries) + slab * QUERY_SLAB_BYTES, map, queries.full(),
                         l2_policy(true), {slab * SLAB_K, tile.first_row, tile.head, tile.batch});
}

// A stage goes out holding a tile's queries and comes back holding its output.
DEVICE void move_queries(const attention_problem &problem, const TensorMaps &maps, Ring queries)
{
    int turn = 0;
    int ends = 0; // the last lap only collects outputs
#pragma unroll 1
    for (int count = 0; ends < queries.stages; count++, queries.advance()) {
        attention_tile tile = next_tile(problem, turn);
        attention_tile &posted = scratch(problem).tiles[queries.stage];
        ends += tile.blocks == 0;
        queries.await_empty();
        if (elect_one()) {
            if (count >= queries.stages)
                store_tile(maps.of[ATTENTION_OUTPUT], query_address(queries), posted);
            posted = tile;
            load_tile(maps.of[ATTENTION_QUERY], queries, tile);
        }
        __syncwarp();
    }
}

struct BlockPlace {
    int first_key; // negative for an empty stage
    int head;
    int batch;
};

// Each block of a cluster fetches its share of the rows for all of them.
DEVICE void load_block(const attention_problem &problem, const TensorMap &map, Ring &blocks,
                       BlockPlace at)
{
    int share = blockIdx.x % CLUSTER * (BLOCK_N / CLUSTER);
    blocks.await_empty();
    if (elect_one()) {
        barrier_expect(blocks.full(), at.first_key >= 0 ? BLOCK_BYTES : 0);
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++)
            if (at.first_key >= 0)
                load_slab<CLUSTER>(block_address(problem, blocks) + slab * BLOCK_SLAB_BYTES +
                                       share * SLAB_ROW_BYTES,
                                   map, blocks.full(), l2_policy(false),
                                   {slab * SLAB_K, at.first_key + share, at.head, at.batch});
    }
    __syncwarp();
    blocks.advance();
}

// Every step takes two stages: a block's keys, then the values of the block before it. The first
// step's values and the last step's keys are empty.
DEVICE void move_blocks(const attention_problem &problem, const TensorMaps &maps, Ring blocks)
{
    constexpr BlockPlace NOWHERE = {-1};
    BlockPlace previous = NOWHERE;
    auto step = [&](BlockPlace place) {
        load_block(problem, maps.of[ATTENTION_KEY], blocks, place);
        load_block(problem, maps.of[ATTENTION_VALUE], blocks, previous);
        previous = place;
    };
    int turn = 0;
#pragma unroll 1
    for (attention_tile tile; (tile = next_tile(problem, turn)).blocks > 0;) {
        int kv_head = tile.head / problem.group;
#pragma unroll 1
        for (int block = 0; block < tile.blocks; block++)
            step({block * BLOCK_N, kv_head, tile.batch});
    }
    step(NOWHERE);
}
