// Attention on Hopper: persistent, with one warpgroup that moves data and one for every 64 queries.
//
// A step multiplies the queries by one block of keys, and the previous block's weights by its
// values. The steps run on across tiles, so the tensor cores have work while a tile is stored.
//
// Macros, beside those of tiles.cuh:
//   OVERLAP         both products of a step are issued together, and softmax runs during the second
//   PINGPONG        warpgroups issue in turn, so that one's softmax meets another's products
//   QUERY_REGISTERS the queries are held in registers, not read from shared memory at every step
#include "kernels/device/mma.cuh"
#include "kernels/device/wgmma_registers.cuh"
#include "kernels/ops/attention/loaders.cuh"
#include "kernels/ops/attention/softmax.cuh"

constexpr int CONSUMERS = BLOCK_M / 64;
constexpr int PRODUCER_REGISTERS = CONSUMERS == 2 ? 24 : 32;
constexpr int CONSUMER_REGISTERS = CONSUMERS == 2 ? 240 : CONSUMERS == 3 ? 160 : 112;

// Arrives once for the warp in each of BLOCKS blocks. Predicates, unlike branches, let the compiler
// see that the warp stays together.
template <int BLOCKS> DEVICE void warp_arrive(u32 barrier)
{
    if constexpr (BLOCKS == 1)
        asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff;"
                     "@chosen mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier)
                     : "memory");
    else
        asm volatile("{ .reg .pred chosen; .reg .b32 remote; setp.lt.u32 chosen, %1, %2;"
                     "mapa.shared::cluster.u32 remote, %0, %1;"
                     "@chosen mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                     "r"(lane_index()), "n"(BLOCKS)
                     : "memory");
}

class Consumer
{
    static constexpr int TURN_BARRIER = 1; // and the next ones; 0 is __syncthreads
    static constexpr int GROUP_BYTES = 8 * SLAB_ROW_BYTES;

    const attention_problem &problem;
    Ring queries;
    Ring blocks;
    const int warp;
    const int index;

    int first_row;     // of the warpgroup
    int unmasked_keys; // that all of its rows see
    u32 query[HEAD_DIM / 16][4];
    Softmax softmax;

    // The product with values that is still to be issued, and the stage that its tile returns in.
    Weights weights;
    OutputSums output;
    bool adds; // false for a tile's first block, which overwrites the output
    int output_stage;

    DEVICE void take_turn() const
    {
        if (PINGPONG)
            named_barrier_sync(TURN_BARRIER + index, 256);
    }

    DEVICE void pass_turn() const
    {
        if (PINGPONG)
            named_barrier_arrive(TURN_BARRIER + (index + 1 == CONSUMERS ? 0 : index + 1), 256);
    }

    DEVICE Ring next_block()
    {
        Ring stage = blocks;
        blocks.advance();
        return stage;
    }

    static DEVICE void release(const Ring &stage)
    {
        warp_arrive<CLUSTER>(stage.empty());
    }

    static DEVICE void ignore(const Ring &stage)
    {
        stage.await_full();
        release(stage);
    }

    static DEVICE void hand_back(const Ring &stage)
    {
        __syncwarp();
        warp_arrive<1>(stage.empty());
    }

    DEVICE void load_query()
    {
#pragma unroll
        for (int k = 0; k < HEAD_DIM / 16; k++)
            load_matrices(query[k], query_address(queries) +
                                        piece_offset<BLOCK_M>(16 * warp + lane_index() % 16,
                                                              2 * k + lane_index() / 16));
    }

    DEVICE void issue_scores(Scores &scores, const Ring &keys)
    {
        Operand left(query_address(queries) + index * 64 * SLAB_ROW_BYTES, GROUP_BYTES);
        Operand right(block_address(problem, keys), GROUP_BYTES);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < HEAD_DIM; k += 16) {
            int slab = k / SLAB_K;
            int column = k % SLAB_K * sizeof(element);
            u64 key = right.at(slab * BLOCK_SLAB_BYTES + column);
            if constexpr (QUERY_REGISTERS)
                RegisterProduct<BLOCK_N>::issue<false>(scores, query[k / 16], key, k > 0);
            else
                wgmma<BLOCK_N>(scores, left.at(slab * QUERY_SLAB_BYTES + column), key, k > 0);
        }
        wgmma_commit();
    }

    DEVICE void issue_output(const Ring &values)
    {
        u32 address = block_address(problem, values);
        values.await_full();
        wgmma_begin();
#pragma unroll
        for (int key = 0; key < BLOCK_N; key += 16)
            RegisterProduct<HEAD_DIM>::issue<true>(
                output, weights + key / 4,
                transposed_operand(address, key * SLAB_ROW_BYTES, BLOCK_SLAB_BYTES),
                adds || key > 0);
        wgmma_commit();
    }

    DEVICE void await_output(const Ring &values)
    {
        wgmma_wait<0>();
        wgmma_pin(output);
        release(values);
    }

    DEVICE void finish_tile(const Softmax &finished)
    {
        Ring stage = queries;
        stage.stage = output_stage;
        stage_output(output, finished.normalisers(), query_address(stage), 16 * warp);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        hand_back(stage);
    }

    // OPENS: the block is its tile's first. PENDING: the step before left weights to multiply.
    template <bool OPENS, bool PENDING> DEVICE void step(int first_key)
    {
        constexpr bool TOGETHER = PENDING && OVERLAP;
        Ring keys = next_block();
        Ring values = next_block();
        Softmax finished = softmax;
        Scores scores;
        if (PENDING && !OVERLAP) {
            issue_output(values);
            await_output(values);
            if (OPENS)
                finish_tile(finished);
        }
        keys.await_full();
        take_turn();
        issue_scores(scores, keys);
        if (TOGETHER)
            issue_output(values);
        pass_turn();
        if (!PENDING)
            ignore(values);
        wgmma_wait<TOGETHER>();
        wgmma_pin(scores);
        release(keys);

        if (first_key + BLOCK_N > unmasked_keys)
            mask(scores, problem, first_row + warp % 4 * 16 + lane_index() / 4, first_key);
        if (OPENS)
            softmax = {};
        RowFactors shrink;
        bool raised = OPENS || softmax.outgrown(scores, problem.scale);
        if (raised) {
            shrink = softmax.raise(scores, problem.scale);
            if (!OPENS && !OVERLAP)
                shrink.apply(output);
        }
        softmax.exponentiate(scores, problem.scale);
        if (TOGETHER)
            await_output(values);
        round_weights(weights, scores);
        if (TOGETHER && OPENS)
            finish_tile(finished);
        if (TOGETHER && !OPENS && raised)
            shrink.apply(output);
        adds = !OPENS;
    }

    // A step whose keys these rows do not need.
    DEVICE void sit_out(bool pending)
    {
        ignore(next_block());
        Ring values = next_block();
        take_turn();
        if (pending) {
            issue_output(values);
            pass_turn();
            await_output(values);
            finish_tile(softmax);
        } else {
            pass_turn();
            ignore(values);
        }
    }

    DEVICE void attend(int own_blocks, bool pending)
    {
        unmasked_keys = visible_keys(problem, first_row);
        if (QUERY_REGISTERS)
            load_query();
        if (pending)
            step<true, true>(0);
        else
            step<true, false>(0);
        output_stage = queries.stage;
#pragma unroll 1
        for (int key = BLOCK_N; key < own_blocks * BLOCK_N; key += BLOCK_N)
            step<false, true>(key);
    }

  public:
    DEVICE Consumer(const attention_problem &problem, Ring queries, Ring blocks, int warp)
        : problem(problem), queries(queries), blocks(blocks), warp(warp), index(warp / 4)
    {
    }

    // The end of the work arrives as an empty tile, whose one step issues the last product.
    DEVICE void run()
    {
        if (index == CONSUMERS - 1)
            pass_turn();
        bool pending = false;
#pragma unroll 1
        for (bool last = false; !last; queries.advance()) {
            queries.await_full();
            const attention_tile &tile = scratch(problem).tiles[queries.stage];
            int steps = uniform(tile.blocks);
            first_row = uniform(tile.first_row) + 64 * index;
            last = steps == 0;
            int own = last ? 0 : blocks_for(problem, first_row, 64);
            if (own > 0) {
                attend(own, pending);
                pending = true;
            } else {
                hand_back(queries);
            }
#pragma unroll 1
            for (int block = own; block < max(steps, 1); block++, pending = false)
                sit_out(pending);
        }
        // Leaves no named barrier half arrived at.
        if (index == 0)
            take_turn();
    }
};

DEVICE void init_barriers(Ring ring, int readers)
{
#pragma unroll 1
    for (; ring.stage < ring.stages; ring.stage++) {
        barrier_init(ring.full(), 1);
        barrier_init(ring.empty(), readers);
    }
}

// No block may leave while its partner can still signal its barriers.
DEVICE void finish()
{
    if (CLUSTER > 1)
        cluster_sync();
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
    attention_forward(const __grid_constant__ attention_problem problem,
                      const __grid_constant__ TensorMaps maps)
{
    Ring queries{shared_address(scratch(problem).query_barriers), problem.query_stages};
    Ring blocks{shared_address(scratch(problem).block_barriers), problem.stages};
    int warp = warp_index();
    if (threadIdx.x == 0) {
#pragma unroll
        for (const TensorMap &map : maps.of)
            tma_prefetch_map(map);
        init_barriers(queries, 4 * CONSUMERS);
        init_barriers(blocks, 4 * CONSUMERS * CLUSTER);
        barrier_publish();
    }
    __syncwarp();
    __syncthreads();
    if (CLUSTER > 1)
        cluster_sync();

    if (warp < 4) {
        if constexpr (CONSUMERS > 1)
            warpgroup_shrink<PRODUCER_REGISTERS>();
        if (warp == 0)
            move_blocks(problem, maps, blocks);
        if (warp == 1)
            move_queries(problem, maps, queries);
        finish();
    } else {
        if constexpr (CONSUMERS > 1)
            warpgroup_grow<CONSUMER_REGISTERS>();
        Consumer(problem, queries, blocks, warp - 4).run();
        finish();
    }
}
