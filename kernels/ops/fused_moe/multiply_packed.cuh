// The main loop for 4-bit weights. A warp unpacks one panel into registers while the tensor cores
// multiply the one before.
#pragma once

#include "kernels/device/wgmma_registers.cuh"
#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/producer.cuh"

// A stage has each strip's panels together, and the warp at `place` has LAYERS strips.
template <int WIDTH, int LAYERS, typename Issued>
DEVICE void multiply_packed(Sums<LAYERS> &sums, Ring &ring, int steps, int place, Issued issued)
{
    constexpr int PANELS = SLABS * LAYERS;
    static_assert(PANELS % 2 == 0, "the two sets of registers take turns");
    u32 operands[2][4][4];
    auto load = [=](int stage, int i) {
        const unsigned char *panel =
            shared_memory + stage +
            (place * PANELS + i % LAYERS * SLABS + i / LAYERS) * PANEL_BYTES;
        return Panel(panel, reinterpret_cast<const uint4 *>(panel)[lane_index()]);
    };
    int stage = uniform(ring.stage) * STAGE_BYTES;
    if (!(X & 1)) {
        ring.await_full();
        load(stage, 0).unpack(operands[0]);
    }
    int step = 0;
#pragma unroll 1
    do {
        Operand tokens(shared_address(shared_memory) + stage + WEIGHT_BYTES, 8 * SLAB_ROW_BYTES);
        if (X & 1) {
            ring.await_full();
            load(stage, 0).unpack(operands[0]);
        }
#pragma unroll
        for (int i = 0; i < PANELS; i++) {
            Panel next = i + 1 < PANELS ? load(stage, i + 1) : Panel();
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
        } else if (!(X & 1)) {
            ring.await_full();
            Panel next = load(stage, 0);
            wgmma_wait<1>();
            next.unpack(operands[0]);
#pragma unroll
            for (int j = 0; j < 16; j++)
                asm volatile("" : "+r"(operands[0][j / 4][j % 4])::"memory");
        }
        // ptxas serialises all the instructions if one is in flight at the loop's end.
        wgmma_wait<0>();
        release(empty);
    } while (step < steps);
}
