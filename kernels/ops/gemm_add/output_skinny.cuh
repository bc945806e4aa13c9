// Adds C and stores D for few rows. The operands change places, so that the instruction's 64 rows
// are columns of D and little of it is wasted. Eight lanes fill a sector of D between them.
#pragma once

#include "kernels/ops/gemm_add/pieces.cuh"

constexpr int WIDTH = BLOCK_M;
constexpr int LAYERS = BLOCK_N / (64 * CONSUMERS);

static_assert(PIECES == 1, "all of a tile's C must fit in one stage");

class SkinnyOutput
{
    const gemm_problem &problem;
    int first_column; // of this lane, within a tile
    GemmTile tile;

    static DEVICE int row_of(int sum)
    {
        return sum % (WIDTH / 2) / 4 * 8 + lane_index() % 4 * 2 + sum % 2;
    }

    DEVICE int column_of(int sum) const
    {
        return first_column + sum / (WIDTH / 2) * 64 + sum % 4 / 2 * 8;
    }

  public:
    using Addend = Sum[LAYERS * WIDTH / 2];

    DEVICE SkinnyOutput(const gemm_problem &problem, const GemmMaps &, int warp)
        : problem(problem), first_column(warp / 4 * 64 * LAYERS + warp % 4 * 16 + lane_index() / 4)
    {
    }

    DEVICE void read_piece(Addend &c, int, u32 stage) const
    {
#pragma unroll
        for (int i = 0; i < LAYERS * WIDTH / 2; i++) {
            u32 column = column_of(i);
            u32 box = stage + column / GEMM_CHUNK_COLUMNS * BOX_BYTES;
            c[i] = load_shared_sum(box + slab_offset(row_of(i), column / 4 % 8) + column % 4 * 4);
        }
    }

    DEVICE void add_piece(Sum *sums, Addend &c, int, u32) const
    {
#pragma unroll
        for (int i = 0; i < LAYERS * WIDTH / 2; i++)
            sums[i] += c[i];
    }

    DEVICE void send_held(int)
    {
    }

    DEVICE void aim(const GemmTile &next)
    {
        tile = next;
    }

    DEVICE void store(const Sum *sums) const
    {
        Sum *d = static_cast<Sum *>(problem.d) +
                 (u64(tile.matrix) * problem.m + tile.row) * problem.n + tile.column;
#pragma unroll
        for (int i = 0; i < LAYERS * WIDTH / 2; i++)
            if (row_of(i) < problem.m - tile.row && column_of(i) < problem.n - tile.column)
                d[row_of(i) * problem.n + column_of(i)] = sums[i];
    }

    DEVICE void finish()
    {
    }
};
