// One product of the layer on Hopper: persistent, with one warpgroup that loads and one or two
// that multiply, joined by one ring of stages.
//
// Two consumers either split each tile, or with PINGPONG take tiles in turn, so that one stores
// while the other multiplies.
#include "kernels/ops/fused_moe/epilogue_fp8.cuh"
#include "kernels/ops/fused_moe/producer_turns.cuh"
#include "kernels/ops/fused_moe/roles.cuh"
#if SPLIT
#include "kernels/ops/fused_moe/split_tile.cuh"
#endif

constexpr int TURN_BARRIER = 1; // and the next; 0 is __syncthreads
constexpr int EPILOGUE_BARRIER = 3;

// What a warp of the up product has stored and not yet signalled. A signal waits a microsecond or
// two for the stores to land, and the down product cannot start before some block has ended, so
// signals are held back until the last tile is next. Lane i holds that of the i-th tile.
class Signals
{
    int held = 0;
    int expert = 0;
    int pieces = 0;

  public:
    // `rest` has the warp's tiles after this one.
    DEVICE void add(const moe_product &product, const Tile &tile, int stored, const Schedule &rest)
    {
        if (!UP || !product.overlap)
            return;
        if (lane_index() == held++) {
            expert = tile.expert;
            pieces = stored;
        }
        if (held < 32 && !rest.ends_within(PINGPONG ? 2 : 1))
            return;
        __syncwarp();
        if (pieces > 0)
            signal(product.routing.pieces_done + expert, pieces);
        held = pieces = 0;
    }
};

template <typename TileSums>
DEVICE int store(const moe_product &product, const Tile &tile, TileSums &sums,
                 const TileSources &sources, int place, u32 staging)
{
    if constexpr (QUANTISES && !SPLIT) {
        return store_quantised(product, tile, sums, place, EPILOGUE_BARRIER);
    } else if constexpr (UP && FP8) {
        store_unquantised(product, tile, sums, place);
        return 0; // the quantise kernel waits for all of them
    } else if (!UP && product.routing.totals) {
        return store_tile(product, tile, sums, Totals{product.routing, sources}, place, staging);
    } else {
        return store_tile(product, tile, sums, SortedRows{product, tile}, place, staging);
    }
}

#if SPLIT
DEVICE void consume_tiles(const moe_product &product, const Tables &tables, Ring ring, int warp)
{
    int steps = ceil_div(product.depth, BLOCK_K);
    Signals signals;
    for (Schedule schedule(product, tables); !schedule.done();) {
        Tile tile = schedule.tile();
        SplitTile split(product, tables, tile, warp);
        if (split.has_rows()) {
            for_scaled_steps(product, ring, steps, [&](auto... step) { split.multiply(step...); });
        } else {
            for (int step = 0; step < steps; step++, ring.advance()) {
                ring.await_full();
                __syncwarp();
                release(ring.empty());
            }
        }
        int stored = split.store(shared_address(tables.scratch->staging[warp]));
        schedule.advance();
        signals.add(product, tile, stored, schedule);
    }
}
#else
DEVICE void consume_tiles(const moe_product &product, const Tables &tables, Ring ring, int warp)
{
    int consumer = warp / 4;
    int place = warp % (4 * TEAM);
    int steps = ceil_div(product.depth, BLOCK_K);
    Schedule schedule(product, tables);
    if (PINGPONG && consumer == 1) {
        schedule.advance();
        ring.skip(steps);
    }
    Signals signals;
    Sums<LAYERS> sums;
    for (bool has_turn = consumer == 0; !schedule.done(); has_turn = false) {
        Tile tile = schedule.tile();
        if (PINGPONG)
            schedule.advance(); // to the other warpgroup's tile
        TileSources sources(product.routing, tables, tile);
        InputScales inputs(product, tables, tile);
        RowTerms<LAYERS> terms(product, tile, place);
        if (PINGPONG && !has_turn)
            named_barrier_sync(TURN_BARRIER + consumer, 256);
        multiply<BLOCK_M>(product, sums, ring, tile.rows, steps, place, [&] {
            if (PINGPONG && !schedule.done())
                named_barrier_arrive(TURN_BARRIER + 1 - consumer, 256);
        });
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            wgmma_pin(sums.layer[layer]);
        terms.apply(sums, sources, inputs);
        int stored = store(product, tile, sums, sources, place,
                           shared_address(tables.scratch->staging[warp]));
        if (PINGPONG)
            ring.skip(steps);
        schedule.advance();
        signals.add(product, tile, stored, schedule);
    }
}
#endif

DEVICE void consume(const moe_product &product, const Tables &tables, Ring ring, int warp)
{
    await_up_product(product);
    if (UP && product.routing.totals && product.routing.sorts_inline)
        clear_totals(product.routing, warp * gridDim.x + blockIdx.x, 4 * CONSUMERS * gridDim.x);
    consume_tiles(product, tables, ring, warp);
}

// No block may leave while its partner can still signal its barriers, and the combine kernel
// takes the end of this one to mean that the up product has ended too.
DEVICE void finish()
{
    if (CLUSTER > 1)
        cluster_sync();
    if (!UP)
        await_previous_kernel();
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), RESIDENT)
    moe_multiply(const __grid_constant__ moe_product product, const __grid_constant__ Maps maps)
{
    run_roles(
        product, maps,
        [&](const Tables &tables, Ring ring) {
            if constexpr (TAKES_TURNS)
                produce_in_turns(product, maps, tables, ring);
            else
                produce(product, maps, tables, ring, 8 * Sums<LAYERS>::PIECES);
            finish();
        },
        [&](const Tables &tables, Ring ring, int warp) {
            consume(product, tables, ring, warp);
            finish();
        });
}
