// The up product's epilogues in an fp8 layer.
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"

// Leaves the activations in fp32 for moe_quantise. Eight lanes fill a 32-byte sector.
template <int LAYERS>
DEVICE void store_unquantised(const moe_product &product, const Tile &tile, Sums<LAYERS> &sums,
                              int place)
{
    constexpr int PIECES = Sums<LAYERS>::PIECES;
    int own = place * PIECES * 8;
    int features_left = min(TILE_FEATURES, product.features - tile.first_feature) - own;
    int first_row = lane_index() % 4 * 2;
    float *corner = static_cast<float *>(product.output) +
                    u64(tile.first_row + first_row) * product.features + tile.first_feature + own +
                    lane_index() / 4;
    float most = 0;
#pragma unroll
    for (int octet = 0; octet < BLOCK_M / 8; octet++) {
        if (8 * octet >= tile.rows)
            break;
#pragma unroll
        for (int i = 0; i < 2 * PIECES; i++)
            if (int row = 8 * octet + i % 2;
                first_row + row < tile.rows && i / 2 * 8 < features_left) {
                float value = sums.result(product, i / 2, octet, i % 2);
                corner[row * product.features + i / 2 * 8] = value;
                most = fmaxf(most, fabsf(value));
            }
    }
    raise_maximum(product.routing.maxima, most);
}

// For a tile of 128 features on eight warps. A scale group spans those warps, so they turn their
// results into rows in shared memory, where eight neighbouring threads then take each row.
template <int LAYERS>
DEVICE int store_quantised(const moe_product &product, const Tile &tile, Sums<LAYERS> &sums,
                           int place, int barrier)
{
    static_assert(Sums<LAYERS>::PIECES == 2, "a warp holds one piece of each row");
    // The swizzle and the rows' padding keep both directions free of bank conflicts.
    auto address = [&](int row, int piece, int quarter) {
        return activation_rows(product) + row * MOE_QUANTISED_ROW_BYTES + 64 * piece +
               16 * (quarter ^ piece / 2);
    };
    int lane = lane_index();
    int row = 4 * place + lane / 8;
    int feature = tile.first_feature + lane % 8 * 16;
    float static_scale = SCALING == MOE_STATIC ? *product.output_scales : 0;
    int stored = 0;
#pragma unroll
    for (int first = 0; first < BLOCK_M; first += STAGED_ROWS) {
        if (first >= tile.rows)
            break;
        constexpr int OCTETS = STAGED_ROWS / 8;
        float results[OCTETS][4] = {};
#pragma unroll
        for (int octet = 0; octet < min(OCTETS, (BLOCK_M - first) / 8); octet++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                results[octet][i] = sums.result(product, i / 2, first / 8 + octet, i % 2);
        named_barrier_sync(barrier, 256);
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                store_shared(
                    address(8 * octet + lane % 4 * 2 + i % 2, place, i / 2 * 2 + lane / 16) +
                        lane / 4 % 4 * 4,
                    results[octet][i]);
        named_barrier_sync(barrier, 256);

        bool inside = row < STAGED_ROWS && first + row < tile.rows && feature < product.features;
        Piece piece;
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++) {
            uint4 four = load_shared(address(row % STAGED_ROWS, lane % 8, quarter));
            piece.set(quarter, reinterpret_cast<float4 &>(four));
        }
        float scale = SCALING == MOE_STATIC ? static_scale : block_scale(piece, product.e8m0);
        u64 index = u64(tile.first_row + first + row) * product.features + feature;
        if (inside)
            static_cast<uint4 *>(product.output)[index / 16] = piece.quantised(scale);
        if (inside && BLOCK_SCALED && feature % GROUP == 0)
            product.output_scales[index / GROUP] = scale;
        stored += __popc(__ballot_sync(ALL_LANES, inside));
    }
    return stored;
}
