// Applies SiLU in the up product, turns [feature, token] sums into [row, feature] and stores them.
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/fused_moe/tiles.cuh"

// The special-function units bound the epilogue. The hardware's tanh takes them once, not twice,
// and its error of 2^-11 is lost in bf16's rounding, though not in fp16's.
DEVICE float silu(float x)
{
    float y;
#if DTYPE_BF16
    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(0.5f * x));
    return fmaf(0.5f * x, y, 0.5f * x);
#else
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(-1.442695041f * x));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1.0f + y));
    return x * y;
#endif
}

// A warp holds 2 * LAYERS neighbouring groups of eight weight rows. They are dealt in turn to
// its LAYERS matrix instructions, which take two groups each.
template <int LAYERS> struct Sums {
    float layer[LAYERS][BLOCK_M / 2];

    // An octet is eight tokens, of which this thread holds two.
    DEVICE float raw(int group, int octet, int token) const
    {
        return layer[group % LAYERS][4 * octet + 2 * (group / LAYERS) + token];
    }

    DEVICE float result(int piece, int octet, int token) const
    {
        if (!GATED)
            return raw(piece, octet, token);
        return silu(raw(2 * piece, octet, token)) * raw(2 * piece + 1, octet, token);
    }
};

// `place` is the warp's position in the tile; `turntable` is 512 bytes of its own.
template <int LAYERS>
DEVICE void store_tile(const moe_product &product, const Tile &tile, const Sums<LAYERS> &sums,
                       int place, u32 turntable)
{
    // A piece is eight features of one row. A round moves 32 pieces, one for each lane.
    constexpr int PIECES = GATED ? LAYERS : 2 * LAYERS;
    constexpr int ROUND_OCTETS = 4 / PIECES;

    int warp_feature = place * PIECES * 8;
    int features_left = min(TILE_FEATURES, product.features - tile.first_feature) - warp_feature;
    if (features_left <= 0)
        return;
    int piece = lane_index() % PIECES;
    int row = lane_index() / PIECES;
    int rows_left = piece * 8 < features_left ? tile.rows - row : 0;
    element *target = static_cast<element *>(product.output) +
                      u64(tile.first_row + row) * product.features + tile.first_feature +
                      warp_feature + piece * 8;
    // The rotation keeps both the store and the load free of bank conflicts.
    auto slot = [=](int matrix, int line) {
        return turntable + matrix * 128 + (line + matrix % PIECES * (8 / PIECES)) % 8 * 16;
    };

#pragma unroll
    for (int first = 0; first < BLOCK_M / 8; first += ROUND_OCTETS) {
        if (first * 8 >= tile.rows)
            break;
        u32 matrices[4] = {};
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (int octet = first + i / PIECES; octet < BLOCK_M / 8)
                matrices[i] =
                    pack(sums.result(i % PIECES, octet, 0), sums.result(i % PIECES, octet, 1));
        store_transposed(matrices, slot);
        __syncwarp();
        uint4 turned = load_shared(slot(row / 8 * PIECES + piece, row % 8));
        __syncwarp();
        if (first * 8 < rows_left)
            *reinterpret_cast<uint4 *>(target + u64(first * 8) * product.features) = turned;
    }
    if (GATED && product.overlap)
        warp_signal(product.routing.pieces_done + tile.expert,
                    tile.rows * min(PIECES, features_left / 8));
}
