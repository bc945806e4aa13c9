// Both products of narrow experts in one kernel. A block takes some of an expert's tokens through
// all of its weights, and their activations never leave shared memory.
//
// It is compiled as a team's up product.
#include "kernels/device/tma_boxes.cuh"
#include "kernels/ops/fused_moe/roles.cuh"

static_assert(UP && GATHERS && TEAM == 2 && CLUSTER == 1 && !FP8 && !PACKED, "a 16-bit team");

constexpr int ACTIVATIONS_BARRIER = 1;

// The destination of activations: slabs, as the down product's instructions read them.
struct ActivationSlabs {
    static constexpr int PITCH = 1 << 17; // the most features
    element *slabs;

    DEVICE float weight(int, int) const
    {
        return 1;
    }

    // As if rows were PITCH apart.
    DEVICE element *address(int first_row, int row) const
    {
        return slabs + (first_row + row) * PITCH;
    }

    DEVICE void write(element *target, uint4 piece, bool inside) const
    {
        if (!inside)
            return;
        u32 row = u32(target - slabs) / PITCH;
        u32 k = u32(target - slabs) % PITCH;
        u32 offset = k / SLAB_K * TOKEN_SLAB_BYTES + slab_offset(row, k % SLAB_K / 8);
        reinterpret_cast<uint4 *>(slabs)[offset / 16] = piece;
    }
};

DEVICE void fill_down_weights(const moe_product &down, const TensorMap &map, const Tile &tile,
                              Ring &ring)
{
#pragma unroll 1
    for (int feature = 0; feature < down.features; feature += BLOCK_N)
#pragma unroll 1
        for (int k = 0; k < down.depth; k += BLOCK_K, ring.advance()) {
            ring.await_empty();
            if (warp_index() == 0 && elect_one()) {
                barrier_expect(ring.full(), WEIGHT_BYTES);
#pragma unroll
                for (int slab = 0; slab < SLABS; slab++)
                    tma_load<1>(stage_address(ring) + slab * WEIGHT_SLAB_BYTES, map, ring.full(),
                                l2_policy(tile.evicts_weights), k + slab * SLAB_K, feature,
                                tile.expert);
            }
            __syncwarp();
            barrier_arrive(ring.full());
        }
}

template <bool IS_UP, typename Store>
DEVICE void run_product(const moe_product &product, Tile &tile, const TileSources &sources,
                        Ring &ring, int warp, Store store)
{
    constexpr int FEATURES = IS_UP ? TILE_FEATURES : BLOCK_N;
#pragma unroll 1
    for (tile.first_feature = 0; tile.first_feature < product.features;
         tile.first_feature += FEATURES) {
        Sums<LAYERS, IS_UP> sums = {};
        RowTerms<LAYERS, IS_UP> terms(product, tile, warp);
        multiply<BLOCK_M>(product, sums, ring, tile.rows, ceil_div(product.depth, BLOCK_K), warp,
                          [] {});
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            wgmma_pin(sums.layer[layer]);
        terms.apply(sums, sources);
        // The other warpgroup may still be reading the last tile's activations.
        if (IS_UP)
            named_barrier_sync(ACTIVATIONS_BARRIER, 256);
        store(sums);
    }
}

DEVICE void consume(const moe_product &up, const moe_product &down, const Tables &tables, Ring ring,
                    int warp)
{
    element *slabs = reinterpret_cast<element *>(shared_memory + up.stages * STAGE_BYTES);
    u32 staging = shared_address(tables.scratch->staging[warp]);
    // Columns past the last feature stay zero.
    for (int i = 32 * warp + lane_index(); i < activation_bytes(up) / 16; i += 256)
        reinterpret_cast<uint4 *>(slabs)[i] = {};
    for (Schedule schedule(up, tables); !schedule.done(); schedule.advance()) {
        Tile tile = schedule.tile();
        run_product<true>(
            up, tile, TileSources(up.routing, tables, tile), ring, warp,
            [&](auto &sums) { store_tile(up, tile, sums, ActivationSlabs{slabs}, warp, staging); });
        warp_yield_to_copies();
        named_barrier_sync(ACTIVATIONS_BARRIER, 256);
        TileSources sources(up.routing, tables, tile, false);
        run_product<false>(down, tile, sources, ring, warp, [&](auto &sums) {
            if (up.routing.totals)
                store_tile(down, tile, sums, Totals{up.routing, sources}, warp, staging);
            else
                store_tile(down, tile, sums, SortedRows{down, tile}, warp, staging);
        });
    }
}

extern "C" __global__ void __launch_bounds__(384, 1)
    moe_multiply(const __grid_constant__ moe_product up, const __grid_constant__ Maps maps,
                 const __grid_constant__ moe_product down,
                 const __grid_constant__ TensorMap down_map)
{
    auto produce = [&](const Tables &tables, Ring ring) {
        for (Schedule schedule(up, tables); !schedule.done(); schedule.advance()) {
            Tile tile = schedule.tile();
            for (; tile.first_feature < up.features; tile.first_feature += TILE_FEATURES)
                fill_gathering(up, maps, tables, tile, ScaleLoader(up, tables, tile, 0), ring,
                               ceil_div(up.depth, BLOCK_K), 0);
            fill_down_weights(down, down_map, tile, ring);
        }
        copy_commit();
        copy_wait<0>();
    };
    run_roles(up, maps, produce, [&](const Tables &tables, Ring ring, int warp) {
        consume(up, down, tables, ring, warp);
    });
}
