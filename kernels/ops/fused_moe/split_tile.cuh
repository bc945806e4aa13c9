// The fp8 tile for many tokens, with the operands' roles exchanged: each of two warpgroups takes 64
// of its tokens and all 256 weight rows, in two layers. A thread then holds two tokens, so it needs
// two scales for a group where it would otherwise need 32, and four threads hold a whole token.
#pragma once

#include "kernels/device/stream.cuh"
#include "kernels/device/wgmma_fp8.cuh"
#include "kernels/ops/fused_moe/activation.cuh"
#include "kernels/ops/fused_moe/quantise.cuh"
#include "kernels/ops/fused_moe/scales.cuh"
#include "kernels/ops/fused_moe/totals.cuh"

class SplitTile
{
    static constexpr int OCTETS = TILE_FEATURES / 8;
    // The features in a layer that share a weight scale.
    static constexpr int SPAN = !BLOCK_SCALED                        ? 128
                                : UP && ACTIVATION == MOE_SWIGLU_OAI ? GROUP / 2
                                                                     : GROUP;

    const moe_product &product;
    const Tile &tile;
    int warp;
    int first_row; // this thread's other row is eight further on
    moe_source sources[2] = {};
    float expert_scale = SCALING == MOE_PER_CHANNEL ? 1 : row_scale(product, tile.expert, 0);
    float input_scales[2];
    // The layers are gate and up, or else two halves of the features.
    float sums[2][64] = {};

    // For one of this thread's two rows, and two features of each octet.
    DEVICE float result(int half, int octet, int column) const
    {
        auto finished = [&](int layer, int own_octet) {
            int feature = tile.first_feature + 8 * octet + lane_index() % 4 * 2 + column;
            int row = weight_row(product, tile.expert, min(feature, product.features - 1), layer);
            float value = sums[layer][4 * own_octet + 2 * half + column];
            value *=
                input_scales[half] *
                (SCALING == MOE_PER_CHANNEL ? row_scale(product, tile.expert, row) : expert_scale);
            value *= UP && WEIGHS_INPUT ? sources[half].weight : 1;
            return BIAS ? value + row_bias(product, row) : value;
        };
        if (GATED)
            return activate_gated(product, finished(0, octet), finished(1, octet));
        return activate_ungated(finished(octet / 16, octet % 16));
    }

    // Word i of thread q in each four becomes word q of thread i.
    DEVICE static uint4 exchange(const u32 (&words)[4], u32 staging)
    {
        auto slot = [=](int matrix, int line) {
            return staging + matrix * 128 + (line + 2 * matrix) % 8 * 16;
        };
        store_matrices(words, slot(lane_index() / 8, lane_index() % 8));
        __syncwarp();
        uint4 own = load_shared(slot(lane_index() % 4, lane_index() / 4));
        __syncwarp();
        return own;
    }

    DEVICE void store_results(int half, bool inside, u32 staging) const
    {
        const moe_routing &routing = product.routing;
        int row = tile.first_row + first_row + 8 * half;
        float weight = !routing.totals ? 1
                       : WEIGHS_INPUT  ? routing.output_scale
                                       : sources[half].weight;
        int feature = tile.first_feature + lane_index() % 4 * 8;
        element *target = static_cast<element *>(routing.totals ? routing.totals : product.output) +
                          u64(routing.totals ? sources[half].token : row) * product.features +
                          feature;
#pragma unroll
        for (int first = 0; first < OCTETS; first += 4) {
            u32 words[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                words[i] =
                    pack(weight * result(half, first + i, 0), weight * result(half, first + i, 1));
            uint4 piece = exchange(words, staging);
            bool stores = inside && feature + 8 * first < product.features;
            add_to_total(routing, target + 8 * first, piece, stores && routing.totals);
            store_piece(target + 8 * first, piece, stores && !routing.totals);
        }
    }

    DEVICE void store_unquantised(int half, bool inside) const
    {
        int feature = tile.first_feature + lane_index() % 4 * 2;
        float *target = static_cast<float *>(product.output) +
                        u64(tile.first_row + first_row + 8 * half) * product.features + feature;
        float most = 0;
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++) {
            float2 pair = {result(half, octet, 0), result(half, octet, 1)};
            if (inside && feature + 8 * octet < product.features) {
                *reinterpret_cast<float2 *>(target + 8 * octet) = pair;
                most = fmaxf(most, fmaxf(fabsf(pair.x), fabsf(pair.y)));
            }
        }
        raise_maximum(product.routing.maxima, most);
    }

    // Takes the 128 features from octet `first` on.
    DEVICE void store_quantised(int half, int first, bool inside, u32 staging) const
    {
        constexpr int GROUP_VALUES = GROUP / 4;
        u64 start = u64(tile.first_row + first_row + 8 * half) * product.features +
                    tile.first_feature + 8 * first;
        int features_left = inside ? product.features - tile.first_feature - 8 * first : 0;
        float values[32];
        u32 words[2][4];
#pragma unroll
        for (int i = 0; i < 32; i++)
            values[i] = result(half, first + i / 2, i % 2);
#pragma unroll
        for (int group = 0; group < 128 / GROUP; group++) {
            const float *own = values + group * GROUP_VALUES;
            float most = 0;
#pragma unroll
            for (int i = 0; i < GROUP_VALUES; i++)
                most = fmaxf(most, fabsf(own[i]));
            float scale = SCALING == MOE_STATIC ? *product.output_scales
                                                : scale_for(lanes_max<4>(most), product.e8m0);
            float inverse = __frcp_rn(scale);
#pragma unroll
            for (int i = 0; i < GROUP_VALUES; i += 4) {
                int word = (group * GROUP_VALUES + i) / 4;
                words[word / 4][word % 4] = pack_e4m3(own[i] * inverse, own[i + 1] * inverse,
                                                      own[i + 2] * inverse, own[i + 3] * inverse);
            }
            if (BLOCK_SCALED && lane_index() % 4 == 0 && group * GROUP < features_left)
                product.output_scales[start / GROUP + group] = scale;
        }
#pragma unroll
        for (int round = 0; round < 2; round++) {
            // Each word has two values of one octet, then two of the next.
            uint4 mixed = exchange(words[round], staging);
            if (int feature = 64 * round + lane_index() % 4 * 16; feature < features_left)
                static_cast<uint4 *>(product.output)[(start + feature) / 16] = {
                    __byte_perm(mixed.x, mixed.y, 0x5410), __byte_perm(mixed.z, mixed.w, 0x5410),
                    __byte_perm(mixed.x, mixed.y, 0x7632), __byte_perm(mixed.z, mixed.w, 0x7632)};
        }
    }

  public:
    DEVICE SplitTile(const moe_product &product, const Tables &tables, const Tile &tile, int warp)
        : product(product), tile(tile), warp(warp), first_row(16 * warp + lane_index() / 4)
    {
        bool needed = UP ? WEIGHS_INPUT : product.routing.totals != nullptr;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int row = first_row + 8 * half;
            if (needed && row < tile.rows)
                sources[half] = load_source(tables.sources(product.routing) + tile.first_row + row);
            input_scales[half] = input_scale(product, tables, tile, row);
        }
        if (SCALING == MOE_PER_CHANNEL) {
            int feature = tile.first_feature + 8 * (lane_index() % OCTETS);
            prefetch(product.weight_scales + weight_row(product, tile.expert,
                                                        min(feature, product.features - 1),
                                                        lane_index() / OCTETS));
        }
    }

    // Whether this warpgroup has any of the tile's tokens.
    DEVICE bool has_rows() const
    {
        return warp / 4 * 64 < tile.rows;
    }

    // `issued` runs when the last instruction is under way, and `read` when it has read the stage.
    template <typename Issued, typename Read>
    DEVICE void multiply(u32 stage, u32 records, Issued issued, Read read)
    {
        constexpr int EIGHT_ROWS = 8 * SLAB_ROW_BYTES;
        constexpr int LAYER_BYTES = GATED ? EIGHT_ROWS : 16 * EIGHT_ROWS;
        Operand tokens(stage + WEIGHT_BYTES + warp / 4 * 8 * EIGHT_ROWS, EIGHT_ROWS);
        Operand weights(stage, GATED ? 2 * EIGHT_ROWS : EIGHT_ROWS);
#pragma unroll
        for (int i = 0; i < 2 * STAGE_GROUPS; i++) {
            int group = i / 2;
            int layer = i % 2;
            int slab = group * GROUP / SLAB_ROW_BYTES;
            float partial[64];
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < GROUP; k += 32) {
                int column = group * GROUP % SLAB_ROW_BYTES + k;
                wgmma_fp8<128>(partial, tokens.at(slab * TOKEN_SLAB_BYTES + column),
                               weights.at(slab * WEIGHT_SLAB_BYTES + layer * LAYER_BYTES + column),
                               k > 0);
            }
            wgmma_commit();
            u32 record = records + group * RECORD_BYTES;
            float scales[128 / SPAN][2];
#pragma unroll
            for (int span = 0; BLOCK_SCALED && span < 128 / SPAN; span++) {
                int entry =
                    GATED ? span * SPAN / 16 * 2 + layer : (128 * layer + span * SPAN) / 32 * 2;
                float weight = load_shared_float(record + 4 * (BLOCK_M + entry));
#pragma unroll
                for (int half = 0; half < 2; half++)
                    scales[span][half] =
                        weight *
                        load_shared_float(record + token_scale_offset(first_row) + 8 * half);
            }
            if (i == 2 * STAGE_GROUPS - 1)
                issued();
            wgmma_wait<0>();
            wgmma_pin(partial);
            if (i == 2 * STAGE_GROUPS - 1)
                read();
#pragma unroll
            for (int j = 0; j < 64; j++)
                sums[layer][j] =
                    fmaf(partial[j], BLOCK_SCALED ? scales[j / 4 * 8 / SPAN][j / 2 % 2] : 1,
                         sums[layer][j]);
        }
    }

    // `staging` is 512 bytes of this warp's own.
    DEVICE int store(u32 staging) const
    {
        int rows = min(tile.rows - 16 * warp, 16);
        if (rows <= 0)
            return 0;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            bool inside = first_row + 8 * half < tile.rows;
            if (!UP)
                store_results(half, inside, staging);
            else if (!QUANTISES)
                store_unquantised(half, inside);
#pragma unroll
            for (int first = 0; QUANTISES && first < OCTETS; first += 16)
                store_quantised(half, first, inside, staging);
        }
        return rows * min(TILE_FEATURES, product.features - tile.first_feature) / 16;
    }
};
