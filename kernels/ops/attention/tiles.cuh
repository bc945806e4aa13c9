// The geometry of both kernels. A tile of BLOCK_M queries meets blocks of BLOCK_N keys in turn.
//
// Macros: DTYPE_BF16, HEAD_DIM, BLOCK_M, BLOCK_N, and CLUSTER, the number of neighbouring tiles
// that share each block.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/ops/attention/arguments.h"

constexpr int SLABS = HEAD_DIM / SLAB_K;
constexpr int QUERY_SLAB_BYTES = BLOCK_M * SLAB_ROW_BYTES;
constexpr int BLOCK_SLAB_BYTES = BLOCK_N * SLAB_ROW_BYTES;
constexpr int QUERY_BYTES = SLABS * QUERY_SLAB_BYTES;
constexpr int BLOCK_BYTES = SLABS * BLOCK_SLAB_BYTES;

extern __shared__ __align__(1024) unsigned char shared_memory[];

// Where the 16-byte piece `piece` of a row lies in a tile or block of ROWS rows.
template <int ROWS> DEVICE u32 piece_offset(int row, int piece)
{
    return piece / 8 * ROWS * SLAB_ROW_BYTES + slab_offset(row, piece % 8);
}

// May be negative, if there are fewer keys than queries.
DEVICE int visible_keys(const attention_problem &problem, int row)
{
    return min(row + problem.reach, problem.kv_seq);
}

// Rows that see no key still take one block, all masked, which gives them zeros.
DEVICE int blocks_for(const attention_problem &problem, int first_row, int rows)
{
    int keys = visible_keys(problem, min(first_row + rows, problem.seq) - 1);
    return first_row < problem.seq ? ceil_div(max(keys, 1), BLOCK_N) : 0;
}

// This block's next tile. `turn` starts at 0.
DEVICE attention_tile next_tile(const attention_problem &problem, int &turn)
{
    attention_place place;
    if (!attention_next(&problem.schedule, blockIdx.x / CLUSTER, &turn, &place))
        return {};
    int first_row = place.tile * CLUSTER * BLOCK_M;
    return {first_row + int(blockIdx.x % CLUSTER) * BLOCK_M,
            blocks_for(problem, first_row, CLUSTER * BLOCK_M), place.head % problem.heads,
            place.head / problem.heads};
}
