// The producer for 4-bit weights and few tokens. Unpacking takes most of the issue slots there, and
// most of a stage's instructions are the same for one row as for many. So one warp fills a whole
// stage, and the four take turns, which spreads that cost over the SM's four schedulers.
#pragma once

#include "kernels/ops/fused_moe/producer.cuh"

// A warp's way round the ring, by every fourth stage. Only the warp whose turn it is polls, so none
// can be a whole lap early and mistake the barrier's phase.
class Turns
{
    static constexpr int FIRST_BARRIER = 4; // after those of product_wgmma.cu
    int warp = warp_index();

    DEVICE void await_turn() const
    {
        named_barrier_sync(FIRST_BARRIER + warp, 64);
    }

    DEVICE void pass_turn() const
    {
        named_barrier_arrive(FIRST_BARRIER + (warp + 1) % 4, 64);
    }

  public:
    Ring ring;
    int step = warp; // counted from the start of the present tile

    DEVICE explicit Turns(const Ring &start) : ring(start)
    {
        ring.skip(warp);
        if (warp == 3)
            pass_turn();
    }

    DEVICE void await_empty()
    {
        await_turn();
        ring.stage = uniform(ring.stage);
        ring.await_empty();
        pass_turn();
    }

    // As ring.skip(4), without its division. In two halves, as a ring may have only two stages.
    DEVICE void advance()
    {
        step += 4;
#pragma unroll
        for (int half = 0; half < 2; half++)
            if ((ring.stage += 2) >= ring.stages) {
                ring.stage -= ring.stages;
                ring.parity ^= 1;
            }
    }

    // Leaves no barrier half complete.
    DEVICE void finish() const
    {
        if (step == 0)
            await_turn();
    }
};

DEVICE void produce_in_turns(const moe_product &product, const Maps &maps, const Tables &tables,
                             const Ring &ring)
{
    Schedule schedule(product, tables);
    int steps = ceil_div(product.depth, BLOCK_K);
    int early_steps = UP || schedule.done() ? 0 : min(steps, ring.stages);
    if (early_steps > 0)
        load_early_weights(maps, schedule.tile(), ring, early_steps);
    await_up_product(product);
    Turns turns(ring);
    for (; !schedule.done(); schedule.advance(), turns.step -= steps, early_steps = 0) {
        if (turns.step >= steps)
            continue;
        bool claims = schedule.claims() && turns.step == 0;
        int answer = claim_tile(product, claims);
        Tile tile = schedule.tile();
        WarpTokenLoader tokens(product, tables, tile);
#pragma unroll 1
        for (; turns.step < steps; turns.advance()) {
            turns.await_empty();
            if (turns.step >= early_steps && elect_one())
                load_weights(maps.weights, tile, turns.ring, turns.step);
            __syncwarp();
            tokens.load(stage_address(turns.ring), turns.step);
            barrier_arrive_after_copies(uniform(turns.ring.full()));
        }
        if (claims)
            list_claim(schedule, answer);
    }
    turns.finish();
    copy_commit();
    copy_wait<0>();
}
