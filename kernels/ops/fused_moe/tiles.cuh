// How a product is cut into tiles, and the tables that each block keeps for them.
//
// Weights take the 64-row side of the matrix instruction, and tokens its flexible side. A tile is
// BLOCK_N weight rows by at most BLOCK_M tokens of one expert, in steps of 16 tokens, so that
// neither a single token nor a ragged expert wastes much. The blocks of a cluster share the
// weights and split the tokens.
//
// Macros: BLOCK_M, BLOCK_N, BLOCK_K (in 16-bit words), CLUSTER, SPLIT (see split_tile.cuh),
// QUANTISES (the up product's epilogue does) and ON_CHIP (see product_on_chip.cu).
#pragma once

#include "kernels/device/chain.cuh"
#include "kernels/device/copy.cuh"
#include "kernels/ops/fused_moe/weights.cuh"

static_assert(BLOCK_M % 16 == 0 && BLOCK_M <= MOE_MAX_BLOCK_M, "wgmma has no such width");
static_assert(BLOCK_K % SLAB_K == 0, "a stage holds whole slabs");

// Gate and up rows alternate in groups of eight, so that one thread holds both.
constexpr int TILE_FEATURES = GATED ? BLOCK_N / 2 : BLOCK_N;
constexpr int SLABS = BLOCK_K / SLAB_K;
constexpr int WEIGHT_SLAB_BYTES = BLOCK_N * SLAB_ROW_BYTES;
constexpr int TOKEN_SLAB_BYTES = BLOCK_M * SLAB_ROW_BYTES;
constexpr int LOADED_WEIGHT_BYTES =
    SLABS * (PACKED ? BLOCK_N / MOE_STRIP_ROWS * PANEL_BYTES : WEIGHT_SLAB_BYTES);
constexpr int WEIGHT_BYTES = ceil_div(LOADED_WEIGHT_BYTES, 1024) * 1024; // as the swizzle needs
constexpr int STAGE_BYTES = WEIGHT_BYTES + SLABS * TOKEN_SLAB_BYTES;

// Stages come first in shared memory, then their block scales (scales.cuh), then the rows that
// an epilogue quantises or keeps on chip, then the tables.
constexpr int STAGE_GROUPS = FP8 ? 2 * BLOCK_K / GROUP : 0;
constexpr int RECORD_BYTES = BLOCK_SCALED ? 4 * (BLOCK_M + MOE_WEIGHT_SCALES) : 0;
constexpr int STAGED_ROWS = BLOCK_M < MOE_QUANTISED_ROWS ? BLOCK_M : MOE_QUANTISED_ROWS;
constexpr int STAGED_BYTES = QUANTISES && !SPLIT ? STAGED_ROWS * MOE_QUANTISED_ROW_BYTES : 0;

extern __shared__ __align__(1024) unsigned char shared_memory[];

DEVICE u32 scale_record(const moe_product &product, int stage, int group)
{
    return shared_address(shared_memory) + product.stages * STAGE_BYTES +
           (stage * STAGE_GROUPS + group) * RECORD_BYTES;
}

DEVICE u32 activation_rows(const moe_product &product)
{
    return scale_record(product, product.stages, 0);
}

DEVICE int activation_bytes(const moe_product &product)
{
    return ON_CHIP ? ceil_div(product.features, MOE_ON_CHIP_UNIT) * MOE_ON_CHIP_UNIT * BLOCK_M * 2
                   : STAGED_BYTES;
}

// A warp that claims tiles is never much more than a ring of stages ahead of the others.
constexpr int LISTED_CLAIMS = 2 * MOE_MAX_STAGES;

struct Tables {
    moe_scratch *scratch;
    int *expert_rows;
    int *row_starts;
    int *span_starts;

    DEVICE explicit Tables(const moe_product &product)
    {
        int ring_bytes = product.stages * (STAGE_BYTES + STAGE_GROUPS * RECORD_BYTES);
        scratch =
            reinterpret_cast<moe_scratch *>(shared_memory + ring_bytes + activation_bytes(product));
        expert_rows = reinterpret_cast<int *>(scratch + 1);
        row_starts = expert_rows + product.routing.experts;
        span_starts = row_starts + product.routing.experts + 1;
    }

    // Needed only while sorting, when no results are staged.
    DEVICE float *slot_weights() const
    {
        return reinterpret_cast<float *>(scratch->staging);
    }

    // Tiles are claimed only where the route kernel sorts.
    DEVICE volatile int *claims() const
    {
        return scratch->sort_keys;
    }

    DEVICE const moe_source *sources(const moe_routing &routing) const
    {
        return routing.sorts_inline ? scratch->sources : routing.sources;
    }
};

constexpr int SKIPPED_KEY = 0x7fffffff;
constexpr bool WEIGHS = UP == WEIGHS_INPUT; // this product may apply the routing weights

DEVICE void count_inline(const moe_routing &routing, const Tables &tables)
{
    constexpr int ROUNDS = MOE_INLINE_SLOTS / 128; // enough for the smallest block
    // The loads are under way while the counts are cleared.
    int ids[ROUNDS];
    float weights[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        int slot = round * blockDim.x + threadIdx.x;
        ids[round] = slot < routing.slots ? routing.expert_ids[slot] : -1;
        weights[round] = WEIGHS && slot < routing.slots ? routing.expert_weights[slot] : 0;
    }
#pragma unroll 1
    for (int expert = threadIdx.x; expert < routing.experts; expert += blockDim.x)
        tables.expert_rows[expert] = 0;
    __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        int slot = round * blockDim.x + threadIdx.x;
        int id = local_expert(routing, ids[round]);
        bool routed = id >= 0;
        if (slot < MOE_INLINE_SLOTS)
            tables.scratch->sort_keys[slot] = routed ? id * MOE_INLINE_SLOTS + slot : SKIPPED_KEY;
        if (WEIGHS && slot < MOE_INLINE_SLOTS)
            tables.slot_weights()[slot] = weights[round];
        if (routed)
            atomicAdd(&tables.expert_rows[id], 1);
    }
}

// A slot's row is the number of smaller keys, so every block finds the same order.
DEVICE void rank_inline(const moe_routing &routing, const Tables &tables)
{
    const int *keys = tables.scratch->sort_keys;
    // The last warps take the first slots, because the first two are busy with the totals.
#pragma unroll 1
    for (int slot = blockDim.x - 1 - threadIdx.x; slot < routing.slots; slot += blockDim.x) {
        int key = keys[slot];
        int row = 0;
#pragma unroll 2
        for (int other = 0; other < routing.slots; other += 4) {
            int4 four = *reinterpret_cast<const int4 *>(keys + other);
            row += (four.x < key) + (four.y < key) + (four.z < key) + (four.w < key);
        }
        if (key != SKIPPED_KEY)
            tables.scratch->sources[row] =
                make_source(routing, slot, WEIGHS ? tables.slot_weights()[slot] : 0);
        if (UP && blockIdx.x == 0)
            routing.slot_rows[slot] = key != SKIPPED_KEY ? row : -1;
    }
}

// Run by the whole block, which must synchronise afterwards. The up product admits the down
// product only once the routing is complete, so the down product reads it without waiting.
DEVICE void fill_tables(const moe_routing &routing, const Tables &tables)
{
    if (UP) {
        await_previous_kernel();
        admit_next_kernel();
    }
    if (routing.sorts_inline) {
        count_inline(routing, tables);
    } else {
#pragma unroll 1
        for (int expert = threadIdx.x; expert < routing.experts; expert += blockDim.x)
            tables.expert_rows[expert] = __ldcg(routing.expert_rows + expert);
        if (!UP && threadIdx.x < LISTED_CLAIMS)
            tables.claims()[threadIdx.x] = 0;
    }
    __syncthreads();
    int warp = warp_index();
    if (warp < 2)
        warp_prefix_sums(routing.experts, warp ? tables.span_starts : tables.row_starts,
                         [&](int expert) {
                             int rows = tables.expert_rows[expert];
                             return warp ? ceil_div(rows, BLOCK_M * CLUSTER) : rows;
                         });
    if (routing.sorts_inline && (UP || routing.totals))
        rank_inline(routing, tables);
}

// The tables of the route kernel may be read only after a wait, so the load must stay in place.
DEVICE moe_source load_source(const moe_source *source)
{
    moe_source loaded;
    asm volatile("ld.v2.b32 {%0, %1}, [%2];"
                 : "=r"(loaded.token), "=f"(loaded.weight)
                 : "l"(source)
                 : "memory");
    return loaded;
}
