// The main loops for 4-bit weights, which a warp unpacks into registers.
#pragma once

#include "kernels/device/tma_boxes.cuh"
#include "kernels/device/wgmma_registers.cuh"
#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/producer.cuh"

// The value, in a register of its own. The compiler would work it out again for every stage.
DEVICE u32 pinned(u32 value)
{
    return __shfl_sync(ALL_LANES, value, lane_index());
}

// A stage has each strip's panels together, and the warp at `place` has LAYERS strips.
template <int LAYERS> class WarpPanels
{
    int strips;
    u32 codes = pinned(strips + 16 * lane_index());
    int row = pinned(lane_index() / 4);

  public:
    DEVICE explicit WarpPanels(int place) : strips(place * LAYERS * SLABS * PANEL_BYTES)
    {
    }

    DEVICE PackedPanel load(int stage_offset, int layer, int slab) const
    {
        const unsigned char *panel =
            shared_memory + stage_offset + (layer * SLABS + slab) * PANEL_BYTES;
        return {panel + strips, *reinterpret_cast<const uint4 *>(panel + codes), row};
    }
};

// Up to eight tokens, mma is the faster: its warps need not wait for each other. Past that, each
// warp's own loads of the tokens cost as much.
template <int LAYERS>
DEVICE void multiply_packed_narrow(Sums<LAYERS> &sums, Ring &ring, int steps, int place)
{
    WarpPanels<LAYERS> panels(place);
    u32 tokens[2];
#pragma unroll
    for (int half = 0; half < 2; half++)
        tokens[half] = pinned(shared_address(shared_memory) + WEIGHT_BYTES +
                              slab_offset(lane_index() % 8, 4 * half + lane_index() / 8));
#pragma unroll
    for (int i = 0; i < 4 * LAYERS; i++)
        sums.layer[i % LAYERS][i / LAYERS] = 0;
#pragma unroll 1
    do {
        int stage = uniform(ring.stage) * STAGE_BYTES;
        ring.await_full();
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            u32 operands[LAYERS][4][4];
#pragma unroll
            for (int layer = 0; layer < LAYERS; layer++)
                panels.load(stage, layer, slab).unpack(operands[layer]);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                u32 x[4];
                load_matrices(x, tokens[half] + stage + slab * TOKEN_SLAB_BYTES);
#pragma unroll
                for (int j = 0; j < 2 * LAYERS; j++)
                    mma(sums.layer[j % LAYERS], operands[j % LAYERS][2 * half + j / LAYERS],
                        x[j / LAYERS * 2], x[j / LAYERS * 2 + 1]);
            }
        }
        warp_yield_to_copies();
        release(ring.empty());
        ring.advance();
    } while (--steps > 0);
}

// The first half of the operands must be complete here, not after some later wait.
DEVICE void pin_first_half(u32 (&operands)[4][4])
{
#pragma unroll
    for (int i = 0; i < 8; i++)
        asm volatile("" : "+r"(operands[i / 4][i % 4])::"memory");
}

// A warp unpacks half a panel while the tensor cores multiply the half before. Whole panels would
// leave no registers for two blocks of 48 tokens on an SM.
template <int WIDTH, int LAYERS, typename Issued>
DEVICE void multiply_packed(Sums<LAYERS> &sums, Ring &ring, int steps, int place, Issued issued)
{
    constexpr int PANELS = SLABS * LAYERS;
    // Unpacking across stages keeps the tensor cores busy, but holds a stage until the next is
    // full.
    constexpr bool UNPACKS_AHEAD = WIDTH >= 128;
    WarpPanels<LAYERS> panels(place);
    PackedPanel next;
    u32 operands[4][4];
    int stage = uniform(ring.stage) * STAGE_BYTES;
    auto start = [&](bool multiplying) {
        ring.await_full();
        next = panels.load(stage, 0, 0);
        if (multiplying)
            wgmma_wait<1>();
        next.unpack<0, 8>(operands);
    };
    if (UNPACKS_AHEAD)
        start(false);
    int step = 0;
#pragma unroll 1
    do {
        Operand tokens(shared_address(shared_memory) + stage + WEIGHT_BYTES, 8 * SLAB_ROW_BYTES);
        if (!UNPACKS_AHEAD)
            start(false);
#pragma unroll
        for (int i = 0; i < PANELS; i++) {
            PackedPanel panel = next;
            if (i + 1 < PANELS)
                next = panels.load(stage, (i + 1) % LAYERS, (i + 1) / LAYERS);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (i > 0)
                    wgmma_wait<1>();
                if (half == 1)
                    panel.unpack<8, 16>(operands);
                else if (i > 0)
                    panel.unpack<0, 8>(operands);
                wgmma_begin();
#pragma unroll
                for (int k = 2 * half; k < 2 * half + 2; k++)
                    RegisterProduct<WIDTH>::template issue<false>(
                        sums.layer[i % LAYERS], operands[k],
                        tokens.at(i / LAYERS * TOKEN_SLAB_BYTES + 16 * k * sizeof(element)),
                        step > 0 || i >= LAYERS || k > 0);
                wgmma_commit();
            }
        }
        u32 empty = ring.empty();
        ring.advance();
        stage = uniform(ring.stage) * STAGE_BYTES;
        if (++step == steps) {
            issued();
        } else if (UNPACKS_AHEAD) {
            start(true);
            pin_first_half(operands);
        }
        // ptxas serialises all the instructions if one is in flight at the loop's end.
        wgmma_wait<0>();
        release(empty);
    } while (step < steps);
}
