// How the warpgroups that multiply take a tile's stages from the ring.
#pragma once

#include "kernels/device/wgmma_fp8.cuh"
#include "kernels/ops/fused_moe/multiply_packed.cuh"

constexpr int TEAM = PINGPONG ? 1 : CONSUMERS; // warpgroups on one tile
// With 32 weight rows, half of the instruction runs on whatever follows them and is dropped.
// That spreads a small product over more SMs, as split-K would, but needs no reduction.
constexpr int LAYERS = ceil_div(BLOCK_N / TEAM, 64);

// In fp8, how many of `width` tokens have room for their partial sums beside the sums.
DEVICE constexpr int partial_width(int width)
{
    return LAYERS == 2 && width > 128 ? MOE_MAX_SCALED_BLOCK_M / 2 : width;
}

// With what the main loop keeps beside them: partial sums, or an unpacked panel.
constexpr int SUM_REGISTERS = (LAYERS * BLOCK_M + FP8 * partial_width(BLOCK_M)) / 2 + 16 * PACKED;
// A warpgroup that has the tensor cores to itself must keep a step in flight to fill them.
// Otherwise it is better to hand each stage back at once.
constexpr bool RUNS_AHEAD = !FP8 && TEAM == 1 && SUM_REGISTERS > 64;
constexpr int GROUP_BYTES = 8 * SLAB_ROW_BYTES; // of eight rows

static_assert(LAYERS <= 2 && SUM_REGISTERS <= 200, "the sums must fit in registers");

template <int WIDTH, bool IS_UP>
DEVICE void multiply_stage(Sums<LAYERS, IS_UP> &sums, u32 stage, u32 token_slabs, int member,
                           bool add)
{
    u32 own_weights = stage + member * (WEIGHT_SLAB_BYTES / TEAM);
    Operand weights(own_weights, LAYERS * GROUP_BYTES);
    Operand tokens(token_slabs, GROUP_BYTES);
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

// Multiplies one scale group of WIDTH tokens, a layer at a time, into partial sums, which are then
// scaled and added. Meanwhile the other warpgroup has the tensor cores. Here and below, `issued`
// runs when the last instruction is under way.
template <int WIDTH, int SPARE, typename Issued>
DEVICE void multiply_group(Sums<LAYERS> &sums, u32 stage, u32 records, int group, int first_token,
                           int place, Issued issued)
{
    Operand weights(stage + place / 4 * (WEIGHT_SLAB_BYTES / TEAM), LAYERS * GROUP_BYTES);
    Operand tokens(stage + WEIGHT_BYTES, GROUP_BYTES);
    int slab = group * GROUP / SLAB_ROW_BYTES;
    GroupScales<WIDTH, LAYERS, SPARE> scales;
#pragma unroll
    for (int layer = 0; layer < LAYERS; layer++) {
        float partial[WIDTH / 2];
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < GROUP; k += 32) {
            int column = group * GROUP % SLAB_ROW_BYTES + k;
            wgmma_fp8<WIDTH>(
                partial, weights.at(slab * WEIGHT_SLAB_BYTES + layer * GROUP_BYTES + column),
                tokens.at(slab * TOKEN_SLAB_BYTES + first_token * SLAB_ROW_BYTES + column), k > 0);
        }
        wgmma_commit();
        if (layer == 0)
            scales.load(records + group * RECORD_BYTES, first_token, place);
        if (layer == LAYERS - 1)
            issued();
        wgmma_wait<0>();
        wgmma_pin(partial);
        scales.add_scaled(sums.layer[layer] + first_token / 2, partial, layer);
    }
}

template <int WIDTH, typename Issued>
DEVICE void multiply_scaled_stage(Sums<LAYERS> &sums, u32 stage, u32 records, int place,
                                  Issued issued)
{
    constexpr int PART = partial_width(WIDTH);
    constexpr int SPARE = 208 - (LAYERS * WIDTH + PART) / 2; // registers
#pragma unroll
    for (int group = 0; group < STAGE_GROUPS; group++) {
        if constexpr (PART < WIDTH)
            multiply_group<WIDTH - PART, SPARE>(sums, stage, records, group, PART, place, [] {});
        multiply_group<PART, SPARE>(sums, stage, records, group, 0, place, [&] {
            if (group == STAGE_GROUPS - 1)
                issued();
        });
    }
}

// Calls step(stage, records, issued, read) for each stage of an fp8 tile. A warpgroup is off the
// tensor cores from one step's last instruction to the next one's first, so it finds and tests the
// next stage while that instruction still runs.
template <typename Step>
DEVICE void for_scaled_steps(const moe_product &product, Ring &ring, int steps, Step step)
{
    u32 stage = uniform(stage_address(ring));
    u32 records = scale_record(product, ring.stage, 0);
    bool full = false;
#pragma unroll 1
    do {
        if (!full)
            ring.await_full();
        u32 empty = ring.empty();
        auto issued = [&] {
            ring.advance();
            stage = uniform(stage_address(ring));
            records = scale_record(product, ring.stage, 0);
            full = barrier_test(ring.full(), ring.parity);
        };
        step(stage, records, issued, [&] {
            __syncwarp();
            release(empty);
        });
    } while (--steps > 0);
}

template <int BEGIN, int END> DEVICE void clear_tokens(Sums<LAYERS> &sums)
{
#pragma unroll
    for (int i = BEGIN / 2; i < END / 2; i++)
#pragma unroll
        for (int layer = 0; layer < LAYERS; layer++)
            sums.layer[layer][i] = 0;
}

template <int WIDTH>
DEVICE void multiply_scaled(const moe_product &product, Sums<LAYERS> &sums, Ring &ring, int steps,
                            int place)
{
    clear_tokens<0, WIDTH>(sums);
    for_scaled_steps(product, ring, steps, [&](u32 stage, u32 records, auto issued, auto read) {
        multiply_scaled_stage<WIDTH>(sums, stage, records, place, issued);
        read();
    });
    // Only now, so that until then their registers are free.
    clear_tokens<WIDTH, BLOCK_M>(sums);
}

template <int WIDTH, bool IS_UP, typename Issued>
DEVICE void multiply_unscaled(const moe_product &product, Sums<LAYERS, IS_UP> &sums, Ring &ring,
                              int steps, int place, Issued issued)
{
    u32 held = 0;
    int step = 0;
#pragma unroll 1
    do {
        u32 stage = uniform(stage_address(ring));
        ring.await_full();
        u32 tokens = ON_CHIP && !IS_UP ? activation_rows(product) + step * SLABS * TOKEN_SLAB_BYTES
                                       : stage + WEIGHT_BYTES;
        multiply_stage<WIDTH>(sums, stage, tokens, place / 4, step > 0);
        wgmma_wait<RUNS_AHEAD>();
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

// Even sharing makes most tiles over half full, so widths below that are spaced widely. In 4 bits
// even few tokens are bound by the SM, so short tiles have every width.
DEVICE constexpr int narrower(int width)
{
    if (PACKED && (BLOCK_M <= 64 || width <= 16))
        return width - 8;
    return width > BLOCK_M / 2 ? width - 16 : width / 32 * 16;
}

// Multiplies a tile at the narrowest compiled width that holds its rows.
template <int WIDTH, bool IS_UP, typename Issued>
DEVICE void multiply(const moe_product &product, Sums<LAYERS, IS_UP> &sums, Ring &ring, int rows,
                     int steps, int place, Issued issued)
{
    if constexpr (narrower(WIDTH) > 0) {
        if (rows <= narrower(WIDTH))
            return multiply<narrower(WIDTH)>(product, sums, ring, rows, steps, place, issued);
    }
    if constexpr (FP8) {
        multiply_scaled<WIDTH>(product, sums, ring, steps, place);
        issued();
    } else if constexpr (PACKED && WIDTH == 8) {
        multiply_packed_narrow(sums, ring, steps, place);
        issued();
    } else if constexpr (PACKED) {
        multiply_packed<WIDTH>(sums, ring, steps, place, issued);
    } else {
        multiply_unscaled<WIDTH>(product, sums, ring, steps, place, issued);
    }
}
