// The one thread that loads for a block on Hopper, and the warp that asks C into L2 ahead of it.
#pragma once

#include "kernels/ops/gemm_add/pieces.cuh"

class Loader
{
    const gemm_problem &problem;
    const GemmMaps &maps;
    Ring ring;
    GemmTile tile;
    u32 steps_taken = 0;

    DEVICE int box_bytes() const
    {
        return (SKINNY ? problem.box_rows : BLOCK_M) * SLAB_ROW_BYTES;
    }

    // Each block fetches its share of an operand for all the blocks that need it.
    template <int SHARERS, int ROWS>
    DEVICE void load_share(const TensorMap &map, u64 policy, u32 target, u32 sharers, int rank,
                           int step, int row) const
    {
        int skipped = rank * (ROWS / SHARERS);
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            u32 place = target + (slab * ROWS + skipped) * SLAB_ROW_BYTES;
            int k = (step * SLABS + slab) * SLAB_K;
            if (SHARERS == 1)
                tma_load<1>(place, map, ring.full(), policy, k, row, tile.matrix);
            else
                tma_load_for(sharers, place, map, ring.full(), policy, k, row + skipped,
                             tile.matrix);
        }
    }

    DEVICE void load_operands(int step)
    {
        constexpr u32 FIRST_COLUMN = (1 << CLUSTER_M) - 1;
        constexpr u32 FIRST_ROW = ((1 << CLUSTER) - 1) / FIRST_COLUMN;
        u32 stage = stage_address(ring.stage);
        ring.await_empty();
        barrier_expect(ring.full(), SLABS * (box_bytes() + B_SLAB_BYTES));
        load_share<CLUSTER_M, BLOCK_N>(maps.b, problem.policies[GEMM_B], stage + B_OFFSET,
                                       FIRST_COLUMN << rank_n() * CLUSTER_M, rank_m(), step,
                                       tile.column);
        load_share<CLUSTER_N, BLOCK_M>(maps.a, problem.policies[GEMM_A], stage,
                                       FIRST_ROW << rank_m(), rank_n(), step, tile.row);
        ring.advance();
        *progress(problem) = ++steps_taken;
    }

    DEVICE void load_piece(int piece)
    {
        ring.await_empty();
        barrier_expect(ring.full(), boxes_in(piece) * box_bytes());
#pragma unroll 1
        for (int box = 0; box < boxes_in(piece); box++)
            tma_load<1>(stage_address(ring.stage) + box * BOX_BYTES, maps.c, ring.full(),
                        problem.policies[GEMM_C],
                        tile.column + (piece * PIECE_BOXES + box) * GEMM_CHUNK_COLUMNS, tile.row,
                        tile.matrix);
        ring.advance();
    }

  public:
    DEVICE Loader(const gemm_problem &problem, const GemmMaps &maps, Ring ring)
        : problem(problem), maps(maps), ring(ring)
    {
    }

    DEVICE void load_tile(u32 index)
    {
        tile = GemmTile(problem, index);
        tile.matrix = tile.batch(problem);
        Span span(problem, index);
        int piece = is_split(problem) ? PIECES : 0;
#pragma unroll 1
        for (int step = 0; step < span.steps;) {
            load_operands(span.first + step);
            step++;
#pragma unroll 1
            while (piece < PIECES && steps_before(piece, span.steps) <= step)
                load_piece(piece++);
        }
    }

    // No block may leave while the others of its cluster can still signal its barriers.
    DEVICE void drain()
    {
#pragma unroll 1
        for (int i = 0; i < ring.stages; i++, ring.advance())
            ring.await_empty();
    }
};

// All blocks want their pieces at once, and memory would take longer than the ring lasts. So each
// piece is asked for in small parts, over the steps before it. Nothing waits for this warp.
DEVICE void fetch_ahead(const gemm_problem &problem, u32 index, u32 first_step)
{
    constexpr int PARTS = BLOCK_M * PIECE_BOXES / 32;
    GemmTile tile(problem, index);
    const Sum *c = static_cast<const Sum *>(problem.c) + u64(tile.matrix) * problem.m * problem.n;
#pragma unroll 1
    for (u32 part = 0; part < PIECES * PARTS; part++) {
        int due = int((part + 1) * problem.steps) / (PIECES * PARTS) - problem.prefetch;
        u32 wanted = max(int(first_step) + due, 1);
        for (u32 polls = 0; int(*progress(problem) - wanted) < 0 && polls < POLL_LIMIT; polls++)
            __nanosleep(64);
        u32 line = part % PARTS * 32 + lane_index();
        int row = tile.row + line / PIECE_BOXES;
        int column =
            tile.column + (part / PARTS * PIECE_BOXES + line % PIECE_BOXES) * GEMM_CHUNK_COLUMNS;
        if (row < problem.m && column < min(problem.n, tile.column + BLOCK_N))
            asm volatile("prefetch.global.L2 [%0];" ::"l"(c + u64(row) * problem.n + column));
    }
}
