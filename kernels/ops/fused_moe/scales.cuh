// The scales of an fp8 product's operands.
//
// Block scales travel with the stages. A stage has a record for each of its scale groups: BLOCK_M
// token scales, then a gate and an up scale for each warp that multiplies. Other formats' scales
// hold for the whole depth, and are left to the epilogue.
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/ops/fused_moe/schedule.cuh"

// Where row `row` of a tile is among the input's scales, or -1 past the tile's end.
DEVICE int scale_row(const moe_product &product, const Tables &tables, const Tile &tile, int row)
{
    if (row >= tile.rows)
        return -1;
    int sorted = tile.first_row + row;
    return UP ? load_source(tables.sources(product.routing) + sorted).token : sorted;
}

// The input's scale for a row of a tile, unless it changes along the depth. Many warps want the
// same few, so they come through L1.
DEVICE float input_scale(const moe_product &product, const Tables &tables, const Tile &tile,
                         int row)
{
    if (SCALING == MOE_PER_CHANNEL)
        return product.input_scales[max(scale_row(product, tables, tile, row), 0)];
    return TENSOR_SCALED ? *product.input_scales : 1;
}

// Those of a whole tile. Make it before multiplying, which hides its loads. Lane l holds rows l,
// l + 32, ...
class InputScales
{
    static constexpr bool BY_TOKEN = SCALING == MOE_PER_CHANNEL;
    static constexpr int HELD = BY_TOKEN ? ceil_div(BLOCK_M, 32) : 1;
    float held[HELD];

  public:
    InputScales() = default; // outside fp8

    DEVICE InputScales(const moe_product &product, const Tables &tables, const Tile &tile)
    {
#pragma unroll
        for (int i = 0; FP8 && i < HELD; i++)
            held[i] = input_scale(product, tables, tile, 32 * i + lane_index());
    }

    DEVICE float of(int octet, int token) const
    {
        int lane = octet % 4 * 8 + lane_index() % 4 * 2 + token;
        return BY_TOKEN ? __shfl_sync(ALL_LANES, held[octet / 4], lane) : held[0];
    }
};

// Sixteen tokens are shuffled so that one 16-byte load gives a thread the four that it holds.
DEVICE int token_scale_offset(int row)
{
    return 4 * (row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2);
}

// Run by the 128 threads of the loading warpgroup.
class ScaleLoader
{
    static constexpr int PASSES = ceil_div(BLOCK_M, 128);

    const moe_product &product;
    int rows[PASSES]; // of the token scales; -1 past the tile's end
    int weight_block = -1;

    // Groups past the depth get a scale of zero.
    DEVICE void copy(u32 target, const float *scales, int row, int group) const
    {
        int groups = scale_groups(product);
        bool inside = group < groups;
        if (row >= 0)
            copy_word_async(target, scales + (inside ? u64(row) * groups + group : row), inside);
    }

  public:
    // `warp_features` is how many features each multiplying warp holds.
    DEVICE ScaleLoader(const moe_product &product, const Tables &tables, const Tile &tile,
                       int warp_features)
        : product(product)
    {
        if constexpr (!BLOCK_SCALED)
            return;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++)
            rows[pass] = scale_row(product, tables, tile, 128 * pass + threadIdx.x);
        // The last threads take these, as a short tile leaves them idle.
        if (int entry = 127 - threadIdx.x; entry < MOE_WEIGHT_SCALES) {
            int feature = min(tile.first_feature + entry / 2 * warp_features, product.features - 1);
            weight_block = weight_row(product, tile.expert, feature, entry % 2) / GROUP;
        }
    }

    DEVICE void load(int stage, int step) const
    {
#pragma unroll
        for (int own = 0; BLOCK_SCALED && own < STAGE_GROUPS; own++) {
            u32 record = scale_record(product, stage, own);
            int group = step * STAGE_GROUPS + own;
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++)
                copy(record + token_scale_offset(128 * pass + threadIdx.x), product.input_scales,
                     rows[pass], group);
            copy(record + 4 * (BLOCK_M + 127 - threadIdx.x), product.weight_scales, weight_block,
                 group);
        }
    }
};

// The scales of one group, for the warp at `place`. Loading them competes with the tensor cores for
// shared memory, so both layers use the same copy of as many as fit in SPARE registers.
template <int WIDTH, int LAYERS, int SPARE> class GroupScales
{
    static constexpr int HELD = WIDTH <= 4 * SPARE ? WIDTH : SPARE / 4 * 16;
    u32 tokens;
    uint4 held[HELD / 16];
    float halves[2];

  public:
    DEVICE void load(u32 record, int first_token, int place)
    {
        if (!BLOCK_SCALED)
            return;
        tokens = record + 4 * first_token + lane_index() % 4 * 16;
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                     : "=f"(halves[0]), "=f"(halves[1])
                     : "r"(record + 4 * BLOCK_M + 8 * place)
                     : "memory");
#pragma unroll
        for (int first = 0; first < HELD; first += 16)
            held[first / 16] = load_shared(tokens + 4 * first);
    }

    DEVICE void add_scaled(float *sums, const float *partial, int layer) const
    {
#pragma unroll
        for (int i = 0; !BLOCK_SCALED && i < WIDTH / 2; i++)
            sums[i] += partial[i];
#pragma unroll
        for (int first = 0; BLOCK_SCALED && first < WIDTH; first += 16) {
            uint4 four = first < HELD ? held[first / 16] : load_shared(tokens + 4 * first);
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
