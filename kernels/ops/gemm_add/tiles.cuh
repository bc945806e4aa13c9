// How the product is cut into tiles, and how a stage of one lies in shared memory.
//
// Macros: BLOCK_M, BLOCK_N, SLABS (of k in a stage), CLUSTER_M and CLUSTER_N.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/ops/gemm_add/arguments.h"
#include "kernels/ops/gemm_add/sums.cuh"

constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;

// A stage holds the slabs of A, then those of B.
constexpr int A_SLAB_BYTES = BLOCK_M * SLAB_ROW_BYTES;
constexpr int B_SLAB_BYTES = BLOCK_N * SLAB_ROW_BYTES;
constexpr int B_OFFSET = SLABS * A_SLAB_BYTES;
constexpr int STAGE_BYTES = SLABS * (A_SLAB_BYTES + B_SLAB_BYTES);

extern __shared__ __align__(1024) unsigned char shared_memory[];

DEVICE u32 stage_address(int stage)
{
    return shared_address(shared_memory) + stage * STAGE_BYTES;
}

// This block's place in its cluster.
DEVICE int rank_m()
{
    return blockIdx.x % CLUSTER_M;
}

DEVICE int rank_n()
{
    return blockIdx.x / CLUSTER_M % CLUSTER_N;
}

DEVICE u32 operator/(u32 number, const gemm_divisor &divisor)
{
    return __umulhi(2 * number, divisor.multiplier) >> divisor.shift;
}

DEVICE u32 operator%(u32 number, const gemm_divisor &divisor)
{
    return number - number / divisor * divisor.value;
}

DEVICE bool is_split(const gemm_problem &problem)
{
    return problem.splits.value > 1;
}

// The part of k that a tile covers, in stages.
struct Span {
    int first;
    int steps;

    DEVICE Span(const gemm_problem &problem, u32 index)
    {
        u32 split = index / problem.matrix_tiles / problem.batch;
        first = problem.steps * split / problem.splits;
        steps = problem.steps * (split + 1) / problem.splits - first;
    }
};

// Tiles that run at the same time should share operands, so they are numbered down the columns of
// a group of rows. Every other group runs backwards, and starts with the B that is still in L2.
struct GemmTile {
    int row;
    int column;
    int matrix; // of D, which has one for each split and batch

    GemmTile() = default;

    DEVICE GemmTile(const gemm_problem &problem, u32 index)
    {
        matrix = index / problem.matrix_tiles;
        u32 group = index % problem.matrix_tiles / problem.group_tiles;
        u32 within = index % problem.matrix_tiles % problem.group_tiles;
        gemm_divisor height = group < problem.full_groups ? problem.group : problem.last_group;
        u32 across = group % 2 ? problem.tiles_n - 1 - within / height : within / height;
        row = ((group * problem.group.value + within % height) * CLUSTER_M + rank_m()) * BLOCK_M;
        column = (across * CLUSTER_N + rank_n()) * BLOCK_N;
    }

    DEVICE int batch(const gemm_problem &problem) const
    {
        return u32(matrix) % problem.batch;
    }
};
