// The main loops for 4-bit weights, which a warp unpacks into registers.
#pragma once

#include "kernels/device/tma_boxes.cuh"
#include "kernels/device/wgmma_registers.cuh"
#include "kernels/ops/fused_moe/epilogue.cuh"
#include "kernels/ops/fused_moe/producer.cuh"

// A stage has each strip's panels together, and the warp at `place` has LAYERS strips.
template <int LAYERS>
DEVICE PackedPanel load_panel(int stage_offset, int place, int layer, int slab)
{
    const unsigned char *panel =
        shared_memory + stage_offset + ((place * LAYERS + layer) * SLABS + slab) * PANEL_BYTES;
    return {panel, reinterpret_cast<const uint4 *>(panel)[lane_index()]};
}

// Up to 16 tokens, mma is the faster: its warps need not wait for each other. Past that, each
// warp's own loads of the tokens cost more.
template <int WIDTH, int LAYERS>
DEVICE void multiply_packed_narrow(Sums<LAYERS> &sums, Ring &ring, int steps, int place)
{
    int matrix = lane_index() / 8;
    int line = lane_index() % 8;
#pragma unroll
    for (int i = 0; i < LAYERS * WIDTH / 2; i++)
        sums.layer[i % LAYERS][i / LAYERS] = 0;
#pragma unroll 1
    do {
        int stage = uniform(ring.stage) * STAGE_BYTES;
        u32 tokens = shared_address(shared_memory) + stage + WEIGHT_BYTES;
        ring.await_full();
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            u32 operands[LAYERS][4][4];
#pragma unroll
            for (int layer = 0; layer < LAYERS; layer++)
                load_panel<LAYERS>(stage, place, layer, slab).unpack(operands[layer]);
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++) {
                int half = i / (WIDTH / 8), octet = i % (WIDTH / 8);
                u32 x[4];
                load_matrices(x, tokens + slab * TOKEN_SLAB_BYTES +
                                     slab_offset(8 * octet + line, 4 * half + matrix));
#pragma unroll
                for (int j = 0; j < 2 * LAYERS; j++)
                    mma(sums.layer[j % LAYERS] + 4 * octet,
                        operands[j % LAYERS][2 * half + j / LAYERS], x[j / LAYERS * 2],
                        x[j / LAYERS * 2 + 1]);
            }
        }
        warp_yield_to_copies();
        release(ring.empty());
        ring.advance();
    } while (--steps > 0);
}

// The operands must be complete here, not after some later wait.
DEVICE void pin_operands(u32 (&operands)[4][4])
{
#pragma unroll
    for (int i = 0; i < 16; i++)
        asm volatile("" : "+r"(operands[i / 4][i % 4])::"memory");
}

// A warp unpacks one panel while the tensor cores multiply the one before.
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
    auto load = [&](int i) { return load_panel<LAYERS>(stage, place, i % LAYERS, i / LAYERS); };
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
