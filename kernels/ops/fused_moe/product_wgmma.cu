// One product of the layer on Hopper: persistent, with one warpgroup that loads and one or two
// that multiply, joined by one ring of stages.
//
// Macros, beside those of tiles.cuh and producer.cuh: CONSUMERS (1 or 2), and PINGPONG. Two
// consumers either split each tile, or with PINGPONG take tiles in turn, so that one stores while
// the other multiplies.
#include "kernels/device/wgmma_fp8.cuh"
#include "kernels/ops/fused_moe/epilogue_fp8.cuh"
#include "kernels/ops/fused_moe/producer.cuh"
#if SPLIT
#include "kernels/ops/fused_moe/split_tile.cuh"
#endif

constexpr int TEAM = PINGPONG ? 1 : CONSUMERS; // warpgroups on one tile
// With 32 weight rows, half of the instruction runs on whatever follows them and is dropped.
// That spreads a small product over more SMs, as split-K would, but needs no reduction.
constexpr int LAYERS = ceil_div(BLOCK_N / TEAM, 64);
constexpr int SUM_REGISTERS = (LAYERS + FP8) * BLOCK_M / 2;
constexpr bool MOVES_REGISTERS = CONSUMERS == 2 && SUM_REGISTERS > 96;
constexpr int PRODUCER_REGISTERS = SUM_REGISTERS > 176 ? 40 : 56;
constexpr int CONSUMER_REGISTERS = SUM_REGISTERS > 176 ? 232 : 224;
// A warpgroup that has the tensor cores to itself must keep a step in flight to fill them.
// Otherwise it is better to hand each stage back at once.
constexpr bool RUNS_AHEAD = !FP8 && TEAM == 1 && SUM_REGISTERS > 64;
constexpr int GROUP_BYTES = 8 * SLAB_ROW_BYTES; // of eight rows

static_assert(LAYERS <= 2 && SUM_REGISTERS <= 192, "the sums must fit in registers");

DEVICE void release(u32 empty)
{
    if (CLUSTER == 1 && lane_index() == 0)
        barrier_arrive(empty);
    if (CLUSTER > 1 && lane_index() < CLUSTER)
        barrier_arrive_at(empty, lane_index());
}

template <int WIDTH> DEVICE void multiply_stage(Sums<LAYERS> &sums, u32 stage, int member, bool add)
{
    u32 own_weights = stage + member * (WEIGHT_SLAB_BYTES / TEAM);
    Operand weights(own_weights, LAYERS * GROUP_BYTES);
    Operand tokens(stage + WEIGHT_BYTES, GROUP_BYTES);
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < BLOCK_K; k += 16) {
        int slab = k / SLAB_K;
        int column = k % SLAB_K * sizeof(element);
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            wgmma<WIDTH>(sums.layer[layer],
                         weights.at(slab * WEIGHT_SLAB_BYTES + layer * GROUP_BYTES + column),
                         tokens.at(slab * TOKEN_SLAB_BYTES + column), add || k > 0);
    }
    wgmma_commit();
}

// Each scale group goes into partial sums of its own, which are then scaled and added. Meanwhile
// the other warpgroup has the tensor cores.
template <int WIDTH>
DEVICE void multiply_scaled_stage(Sums<LAYERS> &sums, u32 stage, u32 records, int member, int place)
{
    Operand weights(stage + member * (WEIGHT_SLAB_BYTES / TEAM), LAYERS * GROUP_BYTES);
    Operand tokens(stage + WEIGHT_BYTES, GROUP_BYTES);
#pragma unroll
    for (int i = 0; i < STAGE_GROUPS * LAYERS; i++) {
        int group = i / LAYERS;
        int layer = i % LAYERS;
        int slab = group * GROUP / SLAB_ROW_BYTES;
        float partial[WIDTH / 2];
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < GROUP; k += 32) {
            int column = group * GROUP % SLAB_ROW_BYTES + k;
            wgmma_fp8<WIDTH>(partial,
                             weights.at(slab * WEIGHT_SLAB_BYTES + layer * GROUP_BYTES + column),
                             tokens.at(slab * TOKEN_SLAB_BYTES + column), k > 0);
        }
        wgmma_commit();
        GroupScales<WIDTH, LAYERS> scales(records + group * RECORD_BYTES, place);
        wgmma_wait<0>();
        wgmma_pin(partial);
        scales.add_scaled(sums.layer[layer], partial, layer);
    }
    __syncwarp();
}

// Even sharing makes most tiles over half full, so widths below that are spaced widely.
DEVICE constexpr int narrower(int width)
{
    return width > BLOCK_M / 2 ? width - 16 : width / 32 * 16;
}

// Multiplies a tile at the narrowest compiled width that holds its rows. `issued` runs when the
// last instruction is under way.
template <int WIDTH, typename Issued>
DEVICE void multiply(const moe_product &product, Sums<LAYERS> &sums, Ring &ring, int rows,
                     int steps, int place, Issued issued)
{
    if constexpr (narrower(WIDTH) > 0) {
        if (rows <= narrower(WIDTH))
            return multiply<narrower(WIDTH)>(product, sums, ring, rows, steps, place, issued);
    }
    u32 held = 0;
    int step = 0;
#pragma unroll 1
    do {
        u32 stage = uniform(stage_address(ring));
        ring.await_full();
        if constexpr (FP8) {
            multiply_scaled_stage<WIDTH>(sums, stage, scale_record(product, ring.stage, 0),
                                         place / 4, place);
        } else {
            multiply_stage<WIDTH>(sums, stage, place / 4, step > 0);
            wgmma_wait<RUNS_AHEAD>();
        }
        if (!RUNS_AHEAD)
            release(ring.empty());
        else if (step > 0)
            release(held);
        held = ring.empty();
        ring.advance();
    } while (++step < steps);
    issued();
    if (RUNS_AHEAD) {
        wgmma_wait<0>();
        release(held);
    }
}

constexpr int TURN_BARRIER = 1; // and the next; 0 is __syncthreads
constexpr int EPILOGUE_BARRIER = 3;

template <typename TileSums>
DEVICE void store(const moe_product &product, const Tile &tile, TileSums &sums,
                  const TileSources &sources, int place, u32 staging)
{
    if constexpr (QUANTISES && !SPLIT)
        store_quantised(product, tile, sums, place, EPILOGUE_BARRIER);
    else if constexpr (UP && FP8)
        store_unquantised(product, tile, sums, place);
    else if (!UP && product.routing.totals)
        store_tile(product, tile, sums, Totals{product.routing, sources}, place, staging);
    else
        store_tile(product, tile, sums, SortedRows{product, tile}, place, staging);
}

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
    Sums<LAYERS> sums;
    for (bool has_turn = consumer == 0; !schedule.done(); has_turn = false) {
        Tile tile = schedule.tile();
        schedule.advance();
        TileSources sources(product.routing, tables, tile);
        RowTerms<LAYERS> terms(product, tile, place);
        if (FP8)
            sums = {};
        if (PINGPONG && !has_turn)
            named_barrier_sync(TURN_BARRIER + consumer, 256);
        multiply<BLOCK_M>(product, sums, ring, tile.rows, steps, place, [&] {
            if (PINGPONG && !schedule.done())
                named_barrier_arrive(TURN_BARRIER + 1 - consumer, 256);
        });
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            wgmma_pin(sums.layer[layer]);
        terms.apply(sums, sources);
        store(product, tile, sums, sources, place, shared_address(tables.scratch->staging[warp]));
        if (PINGPONG) {
            schedule.advance();
            ring.skip(steps);
        }
    }
}

DEVICE void consume(const moe_product &product, const Tables &tables, Ring ring, int warp)
{
    await_up_product(product);
    if (UP && product.routing.totals && product.routing.sorts_inline)
        clear_totals(product.routing, warp * gridDim.x + blockIdx.x, 4 * CONSUMERS * gridDim.x);
#if SPLIT
    int steps = ceil_div(product.depth, BLOCK_K);
    for (Schedule schedule(product, tables); !schedule.done(); schedule.advance()) {
        Tile tile = schedule.tile();
        SplitTile split(product, tables, tile, warp);
        auto hand_back = [&] {
            __syncwarp();
            release(ring.empty());
        };
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            u32 stage = uniform(stage_address(ring));
            ring.await_full();
            if (split.has_rows())
                split.multiply(stage, scale_record(product, ring.stage, 0), hand_back);
            else
                hand_back();
        }
        split.store(shared_address(tables.scratch->staging[warp]));
    }
#else
    consume_tiles(product, tables, ring, warp);
#endif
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

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
    moe_multiply(const __grid_constant__ moe_product product, const __grid_constant__ Maps maps)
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
    __syncwarp();
    fill_tables(product.routing, tables);
    __syncthreads();
    if (CLUSTER > 1)
        cluster_sync();

    if (warp < 4) {
        if constexpr (MOVES_REGISTERS)
            warpgroup_shrink<PRODUCER_REGISTERS>();
        produce(product, maps, tables, ring, 8 * Sums<LAYERS>::PIECES);
        finish();
    } else {
        if constexpr (MOVES_REGISTERS)
            warpgroup_grow<CONSUMER_REGISTERS>();
        consume(product, tables, ring, warp - 4);
        finish();
    }
}
