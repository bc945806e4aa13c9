// How C travels on Hopper. It takes stages of the operands' ring, a piece at a time, and is added
// to the sums between steps of k, while the other warpgroup has the tensor cores.
//
// Macros, beside those of tiles.cuh: CONSUMERS, and PIECE_BOXES.
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/tma_boxes.cuh"
#include "kernels/ops/gemm_add/tiles.cuh"

// A box is all rows of a tile by one chunk of columns, swizzled like a slab.
constexpr int BOX_BYTES = BLOCK_M * SLAB_ROW_BYTES;
constexpr int BOXES = BLOCK_N / GEMM_CHUNK_COLUMNS;
constexpr int PIECES = (BOXES + PIECE_BOXES - 1) / PIECE_BOXES;

static_assert(PIECE_BOXES * BOX_BYTES <= STAGE_BYTES, "a piece must fit in a stage");

struct GemmMaps {
    TensorMap a, b, c, d;
};

// After the stages come each warp's buffers for D, the barriers, and the loader's count of steps.
constexpr int CHUNK_BYTES = GEMM_CHUNK_ROWS * SLAB_ROW_BYTES;
constexpr int BUFFER_BYTES = 4 * CONSUMERS * BUFFERS * CHUNK_BYTES;

DEVICE volatile u32 *progress(const gemm_problem &problem)
{
    return reinterpret_cast<u32 *>(shared_memory + problem.stages * STAGE_BYTES + BUFFER_BYTES +
                                   16 * GEMM_MAX_STAGES);
}

DEVICE constexpr int boxes_in(int piece)
{
    return piece < PIECES - 1 ? PIECE_BOXES : BOXES - piece * PIECE_BOXES;
}

// How many steps come before a piece. Even spacing keeps the traffic to memory smooth. The first
// step overwrites the sums, so it precedes them all.
DEVICE int steps_before(int piece, int steps)
{
    return 1 + max(steps - 2, 0) * u32(piece + 1) / PIECES;
}
