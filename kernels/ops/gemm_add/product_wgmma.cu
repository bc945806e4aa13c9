// D = A B' + C on Hopper: one thread loads by TMA, and up to three warpgroups share each tile.
//
// Macros, beside those of pieces.cuh: SKINNY, and without it those of output_wide.cuh.
#include "kernels/device/chain.cuh"
#include "kernels/device/wgmma_int8.cuh"
#include "kernels/ops/gemm_add/loader.cuh"
#if SKINNY
#include "kernels/ops/gemm_add/output_skinny.cuh"
using TileOutput = SkinnyOutput;
#else
#include "kernels/ops/gemm_add/output_wide.cuh"
using TileOutput = WideOutput;
#endif

DEVICE u32 cluster_index()
{
    u32 index;
    asm volatile("mov.u32 %0, %%clusterid.x;" : "=r"(index));
    return uniform(index);
}

constexpr int SUM_REGISTERS = LAYERS * WIDTH / 2;
constexpr bool MOVES_REGISTERS = CONSUMERS > 1 && SUM_REGISTERS + 16 * HELD_CHUNKS > 64;
constexpr bool TIGHT = SUM_REGISTERS + 16 * HELD_CHUNKS > 208;
constexpr int LOADER_REGISTERS = CONSUMERS == 3 ? 32 : TIGHT ? 24 : 40;
constexpr int CONSUMER_REGISTERS = CONSUMERS == 3 ? 160 : TIGHT ? 240 : 232;

class GemmConsumer
{
    const gemm_problem &problem;
    Ring ring;
    TileOutput output;
    u32 own_offset; // of this warpgroup's rows, within a slab
    int step;
    Sum sums[SUM_REGISTERS];

    static DEVICE void release(u32 empty)
    {
        if (CLUSTER == 1 && lane_index() == 0)
            barrier_arrive(empty);
        if (CLUSTER > 1 && lane_index() < CLUSTER)
            barrier_arrive_at(empty, lane_index());
    }

    DEVICE void multiply_stage()
    {
        constexpr int GROUP_BYTES = 8 * SLAB_ROW_BYTES;
        constexpr int OWN_SLAB_BYTES = SKINNY ? B_SLAB_BYTES : A_SLAB_BYTES;
        u32 stage = uniform(stage_address(ring.stage));
        Operand own(stage + (SKINNY ? B_OFFSET : 0) + own_offset, GROUP_BYTES);
        Operand common(stage + (SKINNY ? 0 : B_OFFSET), GROUP_BYTES);
        ring.await_full();
        wgmma_pin(sums);
        wgmma_begin();
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++)
#pragma unroll
            for (int k = 0; k < SLAB_ROW_BYTES; k += INSTRUCTION_BYTES)
#pragma unroll
                for (int layer = 0; layer < LAYERS; layer++)
                    wgmma<WIDTH>(sums + layer * WIDTH / 2,
                                 own.at(slab * OWN_SLAB_BYTES + layer * 64 * SLAB_ROW_BYTES + k),
                                 common.at(slab * WIDTH * SLAB_ROW_BYTES + k),
                                 step > 0 || slab > 0 || k > 0);
        wgmma_commit();
    }

    // Starts a step, and gives the barrier to release when it is done.
    DEVICE u32 start_step()
    {
        multiply_stage();
        u32 empty = ring.empty();
        ring.advance();
        step++;
        return empty;
    }

    DEVICE void multiply_until(int end)
    {
#pragma unroll 1
        while (step < end) {
            u32 empty = start_step();
            wgmma_wait<0>();
            wgmma_pin(sums);
            release(empty);
        }
    }

    // While the last step before a piece runs, some of the previous tile's D leaves and C is read.
    DEVICE void take_piece(int piece, int due)
    {
        multiply_until(due - 1);
        TileOutput::Addend c;
        auto meanwhile = [&] {
            output.send_held(piece);
            if (!is_split(problem))
                ring.await_full();
            output.read_piece(c, piece, stage_address(ring.stage));
        };
        // If a running instruction crossed the end of a branch, the compiler would wait for each.
        if (step < due) {
            u32 empty = start_step();
            meanwhile();
            wgmma_wait<0>();
            wgmma_pin(sums);
            release(empty);
        } else {
            meanwhile();
        }
        if (is_split(problem))
            return;
        output.add_piece(sums, c, piece, stage_address(ring.stage));
        wgmma_pin(sums);
        warp_yield_to_copies();
        release(ring.empty());
        ring.advance();
    }

  public:
    DEVICE GemmConsumer(const gemm_problem &problem, const GemmMaps &maps, Ring ring, int warp)
        : problem(problem), ring(ring), output(problem, maps, warp),
          own_offset(warp / 4 * LAYERS * 64 * SLAB_ROW_BYTES)
    {
    }

    DEVICE void compute_tile(u32 index)
    {
        int steps = Span(problem, index).steps;
        step = 0;
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++)
            take_piece(piece, steps_before(piece, steps));
        output.aim(GemmTile(problem, index));
        multiply_until(steps);
        output.store(sums);
    }

    DEVICE void finish()
    {
        output.finish();
    }
};

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
    gemm_multiply(const __grid_constant__ gemm_problem problem,
                  const __grid_constant__ GemmMaps maps)
{
    Ring ring{stage_address(problem.stages) + BUFFER_BYTES, problem.stages};
    int warp = warp_index();
    if (elect_one()) {
        if (warp < (SKINNY ? 3 : 4))
            tma_prefetch_map((&maps.a)[warp]);
        *progress(problem) = 0;
        // Each barrier takes some fifty clocks, so all warps share the work.
        Ring own = ring;
#pragma unroll 1
        for (own.stage = warp; own.stage < ring.stages; own.stage += 4 * (1 + CONSUMERS)) {
            barrier_init(own.full(), 1);
            barrier_init(own.empty(), 4 * CONSUMERS * CLUSTER);
        }
        barrier_publish();
    }
    __syncthreads();
    if (CLUSTER > 1)
        cluster_sync();

    u32 stride = gridDim.x / CLUSTER;
    if (warp < 4) {
        if constexpr (MOVES_REGISTERS)
            warpgroup_shrink<LOADER_REGISTERS>();
        u32 first = cluster_index();
        if (warp == 0 && elect_one()) {
            Loader loader(problem, maps, ring);
#pragma unroll 1
            for (u32 index = first; index < problem.tiles; index += stride)
                loader.load_tile(index);
            if (is_split(problem))
                admit_next_kernel();
            if (CLUSTER > 1)
                loader.drain();
        }
        if (!SKINNY && warp == 1 && problem.prefetch) {
#pragma unroll 1
            for (u32 index = first, done = 0; index < problem.tiles; index += stride, done++)
                fetch_ahead(problem, index, done * problem.steps);
        }
    } else {
        if constexpr (MOVES_REGISTERS)
            warpgroup_grow<CONSUMER_REGISTERS>();
        GemmConsumer consumer(problem, maps, ring, warp - 4);
#pragma unroll 1
        for (u32 index = cluster_index(); index < problem.tiles; index += stride)
            consumer.compute_tile(index);
        consumer.finish();
    }
}
