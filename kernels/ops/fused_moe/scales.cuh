// The scales that travel with each stage of an fp8 product.
//
// A stage has a record for each of its scale groups: BLOCK_M token scales, then a gate and an up
// scale for each warp that multiplies. Block scales are the only weight scales that come this way.
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/ops/fused_moe/schedule.cuh"

// Sixteen tokens are shuffled so that one 16-byte load gives a thread the four that it holds.
DEVICE int token_scale_offset(int row)
{
    return 4 * (row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2);
}

// Run by the 128 threads of the loading warpgroup.
class ScaleLoader
{
    static constexpr int PASSES = ceil_div(BLOCK_M, 128);
    static constexpr bool BLOCKS = SCALING == MOE_PER_BLOCK;

    const moe_product &product;
    int rows[PASSES]; // of the token scales; -1 past the tile's end
    int weight_block = -1;

    // Groups past the depth get a scale of zero.
    DEVICE void copy(u32 target, const float *scales, int row, int group) const
    {
        int groups = scale_groups(product);
        bool inside = group < groups;
        if (row >= 0)
            copy_word_async(target, scales + (BLOCKS && inside ? u64(row) * groups + group : row),
                            inside);
    }

  public:
    // `warp_features` is how many features each multiplying warp holds.
    DEVICE ScaleLoader(const moe_product &product, const Tables &tables, const Tile &tile,
                       int warp_features)
        : product(product)
    {
        if constexpr (!FP8)
            return;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            int own = 128 * pass + threadIdx.x;
            int sorted = tile.first_row + own;
            rows[pass] = own >= tile.rows        ? -1
                         : SCALING == MOE_STATIC ? 0
                         : UP ? load_source(tables.sources(product.routing) + sorted).token
                              : sorted;
        }
        // The last threads take these, as a short tile leaves them idle.
        if (int entry = 127 - threadIdx.x; BLOCKS && entry < MOE_WEIGHT_SCALES) {
            int feature = min(tile.first_feature + entry / 2 * warp_features, product.features - 1);
            weight_block = weight_row(product, tile.expert, feature, entry % 2) / GROUP;
        }
    }

    DEVICE void load(int stage, int step) const
    {
#pragma unroll
        for (int own = 0; own < STAGE_GROUPS; own++) {
            u32 record = scale_record(product, stage, own);
            int group = step * STAGE_GROUPS + own;
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++)
                copy(record + token_scale_offset(128 * pass + threadIdx.x), product.input_scales,
                     rows[pass], group);
            if (BLOCKS)
                copy(record + 4 * (BLOCK_M + 127 - threadIdx.x), product.weight_scales,
                     weight_block, group);
        }
    }
};

// The scales of one group, for one of the LAYERS matrix instructions of the warp at `place`. Make
// it while that instruction runs: it loads as many as fit in SPARE registers.
template <int WIDTH, int LAYERS, int SPARE> class GroupScales
{
    static constexpr int EARLY = WIDTH <= 4 * SPARE ? WIDTH : SPARE / 4 * 16;
    u32 tokens;
    uint4 early[EARLY / 16];
    float halves[2] = {1, 1};

  public:
    DEVICE GroupScales(u32 record, int first_token, int place)
        : tokens(record + 4 * first_token + lane_index() % 4 * 16)
    {
        if (SCALING == MOE_PER_BLOCK)
            asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                         : "=f"(halves[0]), "=f"(halves[1])
                         : "r"(record + 4 * BLOCK_M + 8 * place)
                         : "memory");
#pragma unroll
        for (int first = 0; first < EARLY; first += 16)
            early[first / 16] = load_shared(tokens + 4 * first);
    }

    DEVICE void add_scaled(float *sums, const float *partial, int layer) const
    {
#pragma unroll
        for (int first = 0; first < WIDTH; first += 16) {
            uint4 four = first < EARLY ? early[first / 16] : load_shared(tokens + 4 * first);
            u32 own[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int i = 0; i < 8; i++) {
                int row_group = i / 2 % 2 * LAYERS + layer;
                float scale =
                    __uint_as_float(own[i / 4 * 2 + i % 2]) * halves[GATED ? row_group % 2 : 0];
                sums[first / 2 + i] = fmaf(partial[first / 2 + i], scale, sums[first / 2 + i]);
            }
        }
    }
};
