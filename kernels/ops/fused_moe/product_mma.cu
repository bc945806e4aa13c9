// One product of the layer for sm_80 and later: every warp loads by cp.async and multiplies by
// mma.sync. Tiles, token loads and the epilogue are those of the Hopper kernel.
#define PORTABLE 1 // run the sm_80 instructions on every GPU, so that any of them tests this file

#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/tokens.cuh"

constexpr int LAYERS = BLOCK_N > 64 ? 2 : 1;
constexpr int THREADS = BLOCK_N / (16 * LAYERS) * 32;

static_assert(CLUSTER == 1 && BLOCK_N >= 64 && !FP8, "clusters, half tiles and fp8 need Hopper");

DEVICE void load_weights(const moe_product &product, const Tile &tile, u32 stage, int step)
{
    int piece = threadIdx.x % 8;
#pragma unroll
    for (int pass = 0; pass < BLOCK_N; pass += THREADS / 8) {
        int row = pass + threadIdx.x / 8;
        int feature = tile.first_feature + (GATED ? row / 16 * 8 + row % 8 : row);
        u64 source_row = weight_row(product, tile.expert, feature, row / 8 % 2);
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            int k = step * BLOCK_K + slab * SLAB_K + piece * 8;
            bool inside = feature < product.features && k < product.depth;
            copy_async(stage + slab * WEIGHT_SLAB_BYTES + slab_offset(row, piece),
                       static_cast<const element *>(product.weights) +
                           (inside ? source_row * product.depth + k : 0),
                       inside);
        }
    }
}

DEVICE void multiply_slab(Sums<LAYERS> &sums, u32 weights, u32 tokens, int rows)
{
    int matrix = lane_index() / 8;
    int line = lane_index() % 8;
    int first_group = threadIdx.x / 32 * 2 * LAYERS + matrix % 2 * LAYERS;
    u32 a[SLAB_K / 16][LAYERS][4];
#pragma unroll
    for (int k = 0; k < SLAB_K / 16; k++)
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            load_matrices(a[k][layer], weights + slab_offset((first_group + layer) * 8 + line,
                                                             2 * k + matrix / 2));
#pragma unroll
    for (int row = 0; row < BLOCK_M; row += 16) {
        if (row >= rows)
            break;
#pragma unroll
        for (int k = 0; k < SLAB_K / 16; k++) {
            u32 b[4];
            load_matrices(b, tokens + slab_offset(row + matrix / 2 * 8 + line, 2 * k + matrix % 2));
#pragma unroll
            for (int layer = 0; layer < LAYERS; layer++) {
                mma(sums.layer[layer] + row / 2, a[k][layer], b[0], b[1]);
                mma(sums.layer[layer] + row / 2 + 4, a[k][layer], b[2], b[3]);
            }
        }
    }
}

DEVICE void compute_tile(const moe_product &product, const Tables &tables, const Tile &tile)
{
    auto address = [&](int step) {
        return shared_address(shared_memory) + step % product.stages * STAGE_BYTES;
    };
    TokenLoader<THREADS> tokens(product, tables, tile);
    int steps = ceil_div(product.depth, BLOCK_K);
    int lead = product.stages - 1;
    Sums<LAYERS> sums = {};
#pragma unroll 1
    for (int step = -lead; step < steps; step++) {
        await_oldest_stage<MOE_MMA_MAX_STAGES>(product.stages);
        if (int next = step + lead; next < steps) {
            load_weights(product, tile, address(next), next);
            tokens.load(address(next), next);
        }
        copy_commit();
        if (step < 0)
            continue;
#pragma unroll 1
        for (int slab = 0; slab < SLABS; slab++)
            multiply_slab(sums, address(step) + slab * WEIGHT_SLAB_BYTES,
                          address(step) + WEIGHT_BYTES + slab * TOKEN_SLAB_BYTES, tile.rows);
    }
    int warp = warp_index();
    RowTerms<LAYERS>(product, tile, warp).apply(sums, TileSources(product.routing, tables, tile));
    int stored = store_tile(product, tile, sums, SortedRows{product, tile}, warp,
                            shared_address(tables.scratch->staging[warp]));
    if (UP && product.overlap && stored > 0)
        warp_signal(product.routing.pieces_done + tile.expert, stored);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    moe_multiply(const __grid_constant__ moe_product product)
{
    Tables tables(product);
    fill_tables(product.routing, tables);
    __syncthreads();
    await_up_product(product);
    for (Schedule schedule(product, tables); !schedule.done(); schedule.advance())
        compute_tile(product, tables, schedule.tile());
    if (!UP)
        await_previous_kernel();
}
