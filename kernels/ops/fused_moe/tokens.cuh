// Loads a tile's tokens. The up product gathers them straight from the layer's input.
#pragma once

#include "kernels/device/numeric.cuh"
#include "kernels/ops/fused_moe/schedule.cuh"

// The down product calls this once, before it first reads activations. It admits the combine
// kernel only when the routing, which that kernel reads early, is complete.
DEVICE void await_up_product(const moe_product &product)
{
    if (UP)
        return;
    if (!product.overlap)
        await_previous_kernel();
    admit_next_kernel();
}

// With overlap, the down product waits only until the up product has stored this expert's rows.
DEVICE void await_expert(const moe_product &product, const Tables &tables, int expert)
{
    await_signals(product.routing.pieces_done + expert,
                  u64(tables.expert_rows[expert]) * (product.depth / 8));
}

// Eight threads copy one row of a slab.
template <int THREADS> class TokenLoader
{
    static constexpr int PASS_ROWS = THREADS / 8;
    static constexpr int PASSES = ceil_div(BLOCK_M, PASS_ROWS);

    const moe_product &product;
    int row = threadIdx.x % THREADS / 8;
    int piece = threadIdx.x % 8;
    int sources[PASSES]; // -1 past the tile's end

  public:
    DEVICE TokenLoader(const moe_product &product, const Tables &tables, const Tile &tile)
        : product(product)
    {
        const moe_source *sorted_sources = tables.sources(product.routing);
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            int own = pass * PASS_ROWS + row;
            int sorted = tile.first_row + own;
            sources[pass] = own >= tile.rows ? -1
                            : UP             ? load_source(sorted_sources + sorted).token
                                             : sorted;
        }
        if (!UP && product.overlap)
            await_expert(product, tables, tile.expert);
    }

    // Rows past the tile's end keep what they held: their results are never stored.
    DEVICE void load(u32 stage_address, int step) const
    {
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            int k = step * BLOCK_K + slab * SLAB_K + piece * 8;
            bool inside = k < product.depth;
            const element *column = static_cast<const element *>(product.input) + (inside ? k : 0);
            u32 target =
                stage_address + WEIGHT_BYTES + slab * TOKEN_SLAB_BYTES + slab_offset(row, piece);
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++)
                copy_row_async(target + pass * PASS_ROWS * SLAB_ROW_BYTES, column, sources[pass],
                               product.depth * sizeof(element), inside);
        }
    }
};

// One warp copies a whole stage of up to 32 rows, and skips most of those past the tile's end. The
// rest of them repeat its last row, which is cheaper than a test for each.
class WarpTokenLoader
{
    static constexpr int PASS_SLABS = SLABS < 4 ? SLABS : 4;
    static constexpr int PASS_ROWS = 4 / PASS_SLABS;

    const moe_product &product;
    int rows;
    int source; // of row `lane`

  public:
    DEVICE WarpTokenLoader(const moe_product &product, const Tables &tables, const Tile &tile)
        : product(product), rows(tile.rows), source(tile.first_row + min(lane_index(), rows - 1))
    {
        if (UP)
            source = load_source(tables.sources(product.routing) + source).token;
        else if (product.overlap)
            await_expert(product, tables, tile.expert);
    }

    DEVICE void load(u32 stage_address, int step) const
    {
        int row = lane_index() / (8 * PASS_SLABS);
        int piece = lane_index() % 8;
#pragma unroll
        for (int part = 0; part < SLABS; part += PASS_SLABS) {
            int slab = part + lane_index() / 8 % PASS_SLABS;
            int k = step * BLOCK_K + slab * SLAB_K + piece * 8;
            bool inside = k < product.depth;
            const char *column = static_cast<const char *>(product.input) + (inside ? 2 * k : 0);
            u32 target =
                stage_address + WEIGHT_BYTES + slab * TOKEN_SLAB_BYTES + slab_offset(row, piece);
#pragma unroll
            for (int first = 0; first < BLOCK_M; first += PASS_ROWS) {
                if (first > 0 && (first <= 4 || first % 8 == 0) && first >= rows)
                    break;
                u32 own = __shfl_sync(ALL_LANES, source, first + row);
                copy_async((target ^ slab_offset(0, first % 8)) + first * SLAB_ROW_BYTES,
                           column + u64(own) * u32(2 * product.depth), inside);
            }
        }
    }
};
