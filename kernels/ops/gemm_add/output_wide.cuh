// Adds C and stores D where the instruction's 64 rows are rows of D.
//
// Each warp sends D through a few chunks of shared memory. A tile does not wait for that: up to
// HELD_CHUNKS stay in spare registers, and leave during the next tile's steps.
#pragma once

#include "kernels/ops/gemm_add/pieces.cuh"

constexpr int WIDTH = BLOCK_N;
constexpr int LAYERS = BLOCK_M / (64 * CONSUMERS);

class WideOutput
{
    static constexpr int CHUNK_SUMS = GEMM_CHUNK_ROWS * GEMM_CHUNK_COLUMNS / 32;
    static constexpr int CHUNKS = LAYERS * BOXES;
    static constexpr int SENT_AT_ONCE = CHUNKS - HELD_CHUNKS;
    static constexpr int SENT_PER_PAUSE =
        (HELD_CHUNKS + PIECES * BUFFERS - 1) / (PIECES * BUFFERS) * BUFFERS;
    static constexpr int READ_EARLY = LAYERS * PIECE_BOXES < 2 ? 1 : 2; // chunks of a piece of C

    const gemm_problem &problem;
    const GemmMaps &maps;
    int first_row; // of this warp, within a tile
    u32 buffers;
    GemmTile tile;
    bool holding = false;
    Sum held[HELD_CHUNKS ? HELD_CHUNKS : 1][CHUNK_SUMS];

    // A lane's sums come in pairs. Under the swizzle, neighbouring rows would put theirs in the
    // same banks, so odd rows take the two halves of a chunk in the other order.
    static DEVICE bool odd_row()
    {
        return threadIdx.x & 4;
    }

    static DEVICE u32 pair_offset(int pair)
    {
        int lane = lane_index();
        u32 first = slab_offset(lane / 4, lane % 4 / 2 + 4 * odd_row()) + lane % 2 * 8;
        return (first ^ pair / 2 * 32) + pair % 2 * 8 * SLAB_ROW_BYTES;
    }

    static DEVICE Sum reordered(const Sum *chunk, int i)
    {
        return odd_row() ? chunk[i ^ CHUNK_SUMS / 2] : chunk[i];
    }

    // Sends the chunks from `first` to before `end`. value(chunk, i) is already reordered.
    template <typename Value> DEVICE void send(int first, int end, Value value) const
    {
#pragma unroll
        for (; first < end; first += BUFFERS) {
            int count = min(end - first, BUFFERS);
            warp_await_stores<0>();
#pragma unroll
            for (int i = 0; i < count * CHUNK_SUMS; i += 2) {
                int chunk = first + i / CHUNK_SUMS;
                int sum = i % CHUNK_SUMS;
                store_shared_pair(buffers + i / CHUNK_SUMS * CHUNK_BYTES + pair_offset(sum / 2),
                                  value(chunk, sum), value(chunk, sum + 1));
            }
            warp_yield_to_copies();
#pragma unroll
            for (int i = 0; i < count; i++)
                warp_store_box(maps.d, buffers + i * CHUNK_BYTES, problem.policies[GEMM_D],
                               tile.column + (first + i) % BOXES * GEMM_CHUNK_COLUMNS,
                               tile.row + first_row + (first + i) / BOXES * 64, tile.matrix);
            warp_commit_stores();
        }
    }

    // A piece's chunks are numbered layer by layer within each box.
    DEVICE void read_chunk(Sum (&c)[CHUNK_SUMS], int chunk, u32 stage) const
    {
        u32 start =
            stage + chunk / LAYERS * BOX_BYTES + (first_row + chunk % LAYERS * 64) * SLAB_ROW_BYTES;
#pragma unroll
        for (int pair = 0; pair < CHUNK_SUMS / 2; pair++)
            load_shared_pair(c + 2 * pair, start + pair_offset(pair));
    }

  public:
    using Addend = Sum[READ_EARLY][CHUNK_SUMS];

    DEVICE WideOutput(const gemm_problem &problem, const GemmMaps &maps, int warp)
        : problem(problem), maps(maps), first_row(warp / 4 * 64 * LAYERS + warp % 4 * 16),
          buffers(stage_address(problem.stages) + warp * BUFFERS * CHUNK_BYTES)
    {
    }

    // Reads as much of a piece as registers allow, without touching the sums.
    DEVICE void read_piece(Addend &c, int piece, u32 stage) const
    {
#pragma unroll
        for (int chunk = 0; chunk < min(READ_EARLY, LAYERS * boxes_in(piece)); chunk++)
            read_chunk(c[chunk], chunk, stage);
    }

    DEVICE void add_piece(Sum *sums, Addend &c, int piece, u32 stage) const
    {
#pragma unroll
        for (int chunk = 0; chunk < LAYERS * boxes_in(piece); chunk++) {
            if (chunk >= READ_EARLY)
                read_chunk(c[chunk % READ_EARLY], chunk, stage);
            int box = piece * PIECE_BOXES + chunk / LAYERS;
#pragma unroll
            for (int i = 0; i < CHUNK_SUMS; i++)
                sums[(chunk % LAYERS * BOXES + box) * CHUNK_SUMS + i] +=
                    reordered(c[chunk % READ_EARLY], i);
        }
    }

    // Sends the share of the held chunks that is due before this piece.
    DEVICE void send_held(int piece) const
    {
        int first = SENT_AT_ONCE + piece * SENT_PER_PAUSE;
        if (holding)
            send(first, min(first + SENT_PER_PAUSE, CHUNKS),
                 [&](int chunk, int i) { return held[chunk - SENT_AT_ONCE][i]; });
    }

    // Names the tile that `store` is for. What the one before held must have been sent.
    DEVICE void aim(const GemmTile &next)
    {
        tile = next;
    }

    DEVICE void store(const Sum *sums)
    {
        auto value = [&](int chunk, int i) { return reordered(sums + chunk * CHUNK_SUMS, i); };
        send(0, SENT_AT_ONCE, value);
#pragma unroll
        for (int i = 0; i < HELD_CHUNKS * CHUNK_SUMS; i++)
            held[i / CHUNK_SUMS][i % CHUNK_SUMS] =
                value(SENT_AT_ONCE + i / CHUNK_SUMS, i % CHUNK_SUMS);
        holding = true;
    }

    DEVICE void finish()
    {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++)
            send_held(piece);
        warp_await_stores<0>();
    }
};
