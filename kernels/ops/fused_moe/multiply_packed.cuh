// The main loop for 4-bit weights. A warp unpacks one panel into registers while the tensor cores
// multiply the one before.
#pragma once

#include "kernels/device/wgmma_registers.cuh"
#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/producer.cuh"

// The operands must be complete here, not after some later wait.
DEVICE void pin_operands(u32 (&operands)[4][4])
{
#pragma unroll
    for (int i = 0; i < 16; i++)
        asm volatile("" : "+r"(operands[i / 4][i % 4])::"memory");
}

// A stage has each strip's panels together, and the warp at `place` has LAYERS strips.
template <int WIDTH, int LAYERS, typename Issued>
DEVICE void multiply_packed(Sums<LAYERS> &sums, Ring &ring, int steps, int place, Issued issued)
{
    constexpr int PANELS = SLABS * LAYERS;
    static_assert(PANELS % 2 == 0, "the two sets of registers take turns");
    // Unpacking across stages keeps the tensor cores busy, but holds a stage until the next is
    // full.
    constexpr bool UNPACKS_AHEAD = WIDTH > 96;
    u32 operands[2][4][4];
    int stage = uniform(ring.stage) * STAGE_BYTES;
    auto load = [&](int i) {
        int index = place * PANELS + i % LAYERS * SLABS + i / LAYERS;
        const unsigned char *panel = shared_memory + stage + index * PANEL_BYTES;
        return PackedPanel(panel, reinterpret_cast<const uint4 *>(panel)[lane_index()]);
    };
    auto start = [&] {
        ring.await_full();
        load(0).unpack(operands[0]);
    };
    if (UNPACKS_AHEAD)
        start();
    int step = 0;
#pragma unroll 1
    do {
        Operand tokens(shared_address(shared_memory) + stage + WEIGHT_BYTES, 8 * SLAB_ROW_BYTES);
        if (!UNPACKS_AHEAD)
            start();
#pragma unroll
        for (int i = 0; i < PANELS; i++) {
            PackedPanel next = i + 1 < PANELS ? load(i + 1) : PackedPanel();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < 4; k++)
                RegisterProduct<WIDTH>::template issue<false>(
                    sums.layer[i % LAYERS], operands[i % 2][k],
                    tokens.at(i / LAYERS * TOKEN_SLAB_BYTES + 16 * k * sizeof(element)),
                    step > 0 || i >= LAYERS || k > 0);
            wgmma_commit();
            if (i + 1 < PANELS) {
                wgmma_wait<1>();
                next.unpack(operands[(i + 1) % 2]);
            }
        }
        u32 empty = ring.empty();
        ring.advance();
        stage = uniform(ring.stage) * STAGE_BYTES;
        if (++step == steps) {
            issued();
        } else if (UNPACKS_AHEAD) {
            ring.await_full();
            PackedPanel next = load(0);
            wgmma_wait<1>();
            next.unpack(operands[0]);
            pin_operands(operands[0]);
        }
        // ptxas serialises all the instructions if one is in flight at the loop's end.
        wgmma_wait<0>();
        release(empty);
    } while (step < steps);
}
