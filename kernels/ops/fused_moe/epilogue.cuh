// Finishes a tile's [feature, token] sums, turns them into [row, feature] and stores them.
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/activation.cuh"
#include "kernels/ops/fused_moe/scales.cuh"
#include "kernels/ops/fused_moe/totals.cuh"

// A warp holds 2 * LAYERS neighbouring groups of eight weight rows. They are dealt in turn to
// its LAYERS matrix instructions, which take two groups each. A packed strip goes to one of them.
template <int LAYERS, bool IS_UP = UP> struct Sums {
    // A piece is eight features of one row.
    static constexpr int PIECES = HAS_GATE<IS_UP> ? LAYERS : 2 * LAYERS;

    float layer[LAYERS][BLOCK_M / 2];

    // An octet is eight tokens, of which this thread holds two.
    DEVICE float &raw(int group, int octet, int token)
    {
        if (PACKED)
            return layer[group / 2][4 * octet + 2 * (group % 2) + token];
        return layer[group % LAYERS][4 * octet + 2 * (group / LAYERS) + token];
    }

    DEVICE float result(const moe_product &product, int piece, int octet, int token)
    {
        if (!HAS_GATE<IS_UP>)
            return activate_ungated<IS_UP>(raw(piece, octet, token));
        return activate_gated(product, raw(2 * piece, octet, token),
                              raw(2 * piece + 1, octet, token));
    }
};

// A tile's tokens and routing weights, if the epilogue needs them. Make it before multiplying,
// which hides its loads. Lane l holds rows l, l + 32, ...
class TileSources
{
    moe_source held[ceil_div(BLOCK_M, 32)] = {};

  public:
    DEVICE TileSources(const moe_routing &routing, const Tables &tables, const Tile &tile,
                       bool up = UP)
    {
        bool needed = up ? WEIGHS_INPUT : routing.totals != nullptr;
#pragma unroll
        for (int first = 0; first < BLOCK_M; first += 32)
            if (int row = first + lane_index(); needed && row < tile.rows)
                held[first / 32] = load_source(tables.sources(routing) + tile.first_row + row);
    }

    DEVICE float weight(int octet, int token) const
    {
        int lane = octet % 4 * 8 + lane_index() % 4 * 2 + token;
        return __shfl_sync(ALL_LANES, held[octet / 4].weight, lane);
    }

    DEVICE int token(int first_row, int row) const
    {
        return __shfl_sync(ALL_LANES, held[first_row / 32].token, first_row % 32 + row);
    }
};

// The scale and bias of each weight row that this thread holds. Make it before multiplying too.
template <int LAYERS, bool IS_UP = UP> class RowTerms
{
    static constexpr bool SCALED = FP4 || (FP8 && !BLOCK_SCALED);
    float scales[2 * LAYERS];
    float biases[2 * LAYERS];

  public:
    DEVICE RowTerms(const moe_product &product, const Tile &tile, int place)
    {
        int first = tile.first_feature + place * Sums<LAYERS, IS_UP>::PIECES * 8 + lane_index() / 4;
#pragma unroll
        for (int group = 0; group < 2 * LAYERS; group++) {
            int feature =
                min(first + (HAS_GATE<IS_UP> ? group / 2 : group) * 8, product.features - 1);
            int row = weight_row<IS_UP>(product, tile.expert, feature, group % 2);
            if constexpr (PACKED) {
                // The same for all lanes and for two groups, which saves most of the arithmetic.
                int own = tile.first_feature + (place * LAYERS + group / 2) * STRIP_FEATURES<IS_UP>;
                own = min(own, product.features - STRIP_FEATURES<IS_UP>);
                scales[group] =
                    strip_row_scale(product, packed_strip<IS_UP>(product, tile.expert, own),
                                    group % 2 * 8 + lane_index() / 4);
            } else {
                scales[group] = row_scale(product, tile.expert, row);
            }
            biases[group] = row_bias(product, row);
        }
    }

    DEVICE void apply(Sums<LAYERS, IS_UP> &sums, const TileSources &sources,
                      const InputScales &inputs = {}) const
    {
        if constexpr (SCALED || BIAS || (IS_UP && WEIGHS_INPUT)) {
#pragma unroll
            for (int i = 0; i < BLOCK_M / 4; i++) {
                float weight = IS_UP && WEIGHS_INPUT ? sources.weight(i / 2, i % 2) : 1;
                if constexpr (FP8)
                    weight *= inputs.of(i / 2, i % 2);
#pragma unroll
                for (int group = 0; group < 2 * LAYERS; group++) {
                    float &sum = sums.raw(group, i / 2, i % 2);
                    sum = fmaf(sum, scales[group] * weight, biases[group]);
                }
            }
        }
    }
};

// The destination of results that stay in sorted order.
struct SortedRows {
    const moe_product &product;
    const Tile &tile;

    DEVICE float weight(int, int) const
    {
        return 1;
    }

    DEVICE element *address(int first_row, int row) const
    {
        return static_cast<element *>(product.output) +
               u64(u32(tile.first_row + row)) * u32(product.features) +
               u32(first_row * product.features);
    }

    DEVICE void write(element *target, uint4 piece, bool inside) const
    {
        store_piece(target, piece, inside);
    }
};

// The destination of weighted results that go straight into the layer's output.
struct Totals {
    const moe_routing &routing;
    const TileSources &sources;

    DEVICE float weight(int octet, int token) const
    {
        return WEIGHS_INPUT ? routing.output_scale : sources.weight(octet, token);
    }

    DEVICE element *address(int first_row, int row) const
    {
        return static_cast<element *>(routing.totals) +
               u64(u32(sources.token(first_row, row))) * u32(routing.hidden);
    }

    DEVICE void write(element *target, uint4 piece, bool inside) const
    {
        add_to_total(routing, target, piece, inside);
    }
};

// `place` is the warp's position in the tile; `staging` is 512 bytes of its own. Like the
// other epilogues, it returns how many pieces the warp has stored.
template <int LAYERS, bool IS_UP, typename Destination>
DEVICE int store_tile(const moe_product &product, const Tile &tile, Sums<LAYERS, IS_UP> &sums,
                      const Destination &destination, int place, u32 staging)
{
    // A round moves 32 pieces, one for each lane.
    constexpr int PIECES = Sums<LAYERS, IS_UP>::PIECES;
    constexpr int FEATURES = HAS_GATE<IS_UP> ? BLOCK_N / 2 : BLOCK_N;
    constexpr int ROUND_OCTETS = 4 / PIECES;

    int warp_feature = place * PIECES * 8;
    int features_left = min(FEATURES, product.features - tile.first_feature) - warp_feature;
    if (features_left <= 0)
        return 0;
    int piece = lane_index() % PIECES;
    int row = lane_index() / PIECES;
    int rows_left = piece * 8 < features_left ? tile.rows - row : 0;
    int feature = tile.first_feature + warp_feature + piece * 8;
    // The rotation keeps both the store and the load free of bank conflicts.
    auto slot = [=](int matrix, int line) {
        return staging + matrix * 128 + (line + matrix % PIECES * (8 / PIECES)) % 8 * 16;
    };

#pragma unroll
    for (int first = 0; first < BLOCK_M / 8; first += ROUND_OCTETS) {
        if (first * 8 >= tile.rows)
            break;
        u32 matrices[4] = {};
#pragma unroll
        for (int octet = first; octet < min(first + ROUND_OCTETS, BLOCK_M / 8); octet++) {
            float weights[] = {destination.weight(octet, 0), destination.weight(octet, 1)};
#pragma unroll
            for (int i = 0; i < PIECES; i++)
                matrices[(octet - first) * PIECES + i] =
                    pack(weights[0] * sums.result(product, i, octet, 0),
                         weights[1] * sums.result(product, i, octet, 1));
        }
        element *target = destination.address(first * 8, row) + feature;
        store_transposed(matrices, slot);
        __syncwarp();
        uint4 turned = load_shared(slot(row / 8 * PIECES + piece, row % 8));
        __syncwarp();
        destination.write(target, turned, first * 8 < rows_left);
    }
    return tile.rows * min(PIECES, features_left / 8);
}
