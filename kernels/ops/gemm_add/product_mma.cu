// D = A B' + C for sm_80 and later: one block for each tile, in which every warp loads by cp.async
// and multiplies by mma.sync. Macros are those of tiles.cuh.
#include "kernels/ops/gemm_add/tiles.cuh"

constexpr int WARP_M = BLOCK_M < 64 ? BLOCK_M : 64;
constexpr int WARP_N = BLOCK_N / 4;
constexpr int THREADS = BLOCK_M / WARP_M * 128;

static_assert(CLUSTER == 1 && WARP_N % 16 == 0, "four warps share the columns");

using WarpSums = Sum[WARP_M / 16][WARP_N / 8][4];

// A tile's rows of A or of B.
template <int ROWS> class Panel
{
    const char *first;
    int rows; // that exist
    int k_bytes;

  public:
    DEVICE Panel(const void *operand, int batch, int all_rows, int row, int k_bytes)
        : first(static_cast<const char *>(operand) + (u64(batch) * all_rows + row) * k_bytes),
          rows(all_rows - row), k_bytes(k_bytes)
    {
    }

    DEVICE void load(u32 target, int step) const
    {
        int piece = threadIdx.x % 8;
#pragma unroll
        for (int pass = 0; pass < ROWS; pass += THREADS / 8)
#pragma unroll
            for (int slab = 0; slab < SLABS; slab++) {
                int row = pass + threadIdx.x / 8;
                int k = (step * SLABS + slab) * SLAB_ROW_BYTES + piece * 16;
                bool inside = row < rows && k < k_bytes;
                copy_async(target + slab * ROWS * SLAB_ROW_BYTES + slab_offset(row, piece),
                           first + (inside ? u32(row * k_bytes + k) : 0), inside);
            }
    }
};

DEVICE int warp_row()
{
    return threadIdx.x / 128 * WARP_M;
}

DEVICE int warp_column()
{
    return threadIdx.x / 32 % 4 * WARP_N;
}

DEVICE void multiply_slab(WarpSums &sums, u32 a_slab, u32 b_slab)
{
    int matrix = lane_index() / 8;
    int line = lane_index() % 8;
#pragma unroll
    for (int piece = 0; piece < SLAB_ROW_BYTES / 16; piece += INSTRUCTION_BYTES / 16) {
        u32 a[WARP_M / 16][4];
#pragma unroll
        for (int i = 0; i < WARP_M / 16; i++)
            load_matrices(a[i], a_slab + slab_offset(warp_row() + 16 * i + matrix % 2 * 8 + line,
                                                     piece + matrix / 2));
#pragma unroll
        for (int j = 0; j < WARP_N / 8; j += 2) {
            u32 b[4];
            load_matrices(b, b_slab + slab_offset(warp_column() + 8 * (j + matrix / 2) + line,
                                                  piece + matrix % 2));
#pragma unroll
            for (int i = 0; i < WARP_M / 16; i++) {
                mma(sums[i][j], a[i], b[0], b[1]);
                mma(sums[i][j + 1], a[i], b[2], b[3]);
            }
        }
    }
}

// Calls visit(two sums, their index in C and D) for each of this lane's pairs that exists.
template <typename Visit>
DEVICE void for_each_pair(const gemm_problem &problem, const GemmTile &tile, WarpSums &sums,
                          Visit visit)
{
#pragma unroll
    for (int i = 0; i < WARP_M / 8; i++)
#pragma unroll
        for (int j = 0; j < WARP_N / 8; j++) {
            int row = tile.row + warp_row() + 8 * i + lane_index() / 4;
            int column = tile.column + warp_column() + 8 * j + lane_index() % 4 * 2;
            if (row < problem.m && column < problem.n)
                visit(sums[i / 2][j] + i % 2 * 2,
                      ((u64(tile.matrix) * problem.m + row) * problem.n + column) / 2);
        }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_multiply(const __grid_constant__ gemm_problem problem)
{
    GemmTile tile(problem, blockIdx.x);
    Span span(problem, blockIdx.x);
    Panel<BLOCK_M> a(problem.a, tile.batch(problem), problem.m, tile.row, problem.k_bytes);
    Panel<BLOCK_N> b(problem.b, tile.batch(problem), problem.n, tile.column, problem.k_bytes);

    // The sums start as C, which arrives while the first stages do.
    WarpSums sums = {};
    if (!is_split(problem))
        for_each_pair(problem, tile, sums, [&](Sum *pair, u64 index) {
            SumPair c = __ldcs(static_cast<const SumPair *>(problem.c) + index);
            pair[0] = c.x;
            pair[1] = c.y;
        });

    int lead = problem.stages - 1;
    int filling = 0;
#pragma unroll 1
    for (int step = -lead; step < span.steps; step++) {
        await_oldest_stage<GEMM_MMA_MAX_STAGES>(problem.stages);
        if (step + lead < span.steps) {
            a.load(stage_address(filling), span.first + step + lead);
            b.load(stage_address(filling) + B_OFFSET, span.first + step + lead);
        }
        copy_commit();
        filling = filling == lead ? 0 : filling + 1; // which is also the oldest
        if (step < 0)
            continue;
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++)
            multiply_slab(sums, stage_address(filling) + slab * A_SLAB_BYTES,
                          stage_address(filling) + B_OFFSET + slab * B_SLAB_BYTES);
    }
    for_each_pair(problem, tile, sums, [&](Sum *pair, u64 index) {
        static_cast<SumPair *>(problem.d)[index] = {pair[0], pair[1]};
    });
}
