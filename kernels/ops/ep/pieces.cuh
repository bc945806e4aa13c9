// Rows are moved in pieces, one for a warp at a time, of up to VECTORS vectors for each lane.
#pragma once

#include "kernels/device/tma.cuh"
#include "kernels/ops/ep/arguments.h"

// All of these pass L1 by, which is not coherent with a peer's writes.
DEVICE void load(uint4 &v, const uint4 *source, u64 policy)
{
    asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(source), "l"(policy));
}

DEVICE void load(uint2 &v, const uint2 *source, u64 policy)
{
    asm volatile("ld.global.cg.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
                 : "=r"(v.x), "=r"(v.y)
                 : "l"(source), "l"(policy));
}

DEVICE void store(uint4 *target, uint4 v, u64 policy)
{
    asm volatile("st.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(target),
                 "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "l"(policy));
}

DEVICE void store(uint2 *target, uint2 v, u64 policy)
{
    asm volatile("st.global.L2::cache_hint.v2.u32 [%0], {%1, %2}, %3;" ::"l"(target), "r"(v.x),
                 "r"(v.y), "l"(policy));
}

// One lane's view of a piece.
template <int VECTORS> struct RowPiece {
    int row;
    int first; // vector
    int row_vectors;
    u64 load_policy;
    u64 store_policy;

    DEVICE bool has(int i) const
    {
        return first + 32 * i < row_vectors;
    }

    // What lies past the row's end, or is not `wanted`, is left as it was.
    template <typename Vector>
    DEVICE void read(Vector (&vectors)[VECTORS], const void *rows, int index,
                     bool wanted = true) const
    {
        const Vector *source = (const Vector *)rows + u64(u32(index)) * u32(row_vectors) + first;
#pragma unroll
        for (int i = 0; i < VECTORS; i++)
            if (wanted && has(i))
                load(vectors[i], source + 32 * i, load_policy);
    }

    template <typename Vector>
    DEVICE void write(void *rows, int index, const Vector (&vectors)[VECTORS]) const
    {
        Vector *target = (Vector *)rows + u64(u32(index)) * u32(row_vectors) + first;
#pragma unroll
        for (int i = 0; i < VECTORS; i++)
            if (has(i))
                store(target + 32 * i, vectors[i], store_policy);
    }
};

// Calls move(piece, look_up(piece.row)) for this warp's share of the rows. Neighbouring warps take
// neighbouring pieces. Each look-up is made one piece ahead, which hides its latency.
template <int VECTORS, typename LookUp, typename Move>
DEVICE void for_each_piece(const ep_launch &launch, int rows, LookUp look_up, Move move)
{
    u32 row_pieces = ceil_div(launch.row_vectors, 32 * VECTORS);
    u32 block_warps = blockDim.x / 32;
    u32 index = blockIdx.x * block_warps + warp_index();
    int row = index / row_pieces;
    if (row >= rows)
        return;
    u64 load_policy = l2_policy(launch.stream_loads);
    u64 store_policy = l2_policy(launch.stream_stores);
    auto ahead = look_up(row);
#pragma unroll 1
    while (row < rows) {
        int first = (index - row * row_pieces) * 32 * VECTORS + lane_index();
        RowPiece<VECTORS> piece{row, first, launch.row_vectors, load_policy, store_policy};
        auto found = ahead;
        index += gridDim.x * block_warps;
        row = index / row_pieces;
        if (row < rows)
            ahead = look_up(row);
        move(piece, found);
    }
}

// Lane r's answer is the token's row at rank r, or -1.
DEVICE int slot_of_lane(const ep_rank &own, int token)
{
    return lane_index() < RANKS ? __ldcg(own.slots + token * RANKS + lane_index()) : -1;
}

// The expert's number within `rank`, or -1 if that rank does not hold it.
DEVICE int local_expert(const ep_launch &launch, int expert, int rank)
{
    u32 local = u32(expert) - rank * launch.local_experts;
    return local < launch.local_experts ? local : -1;
}
