// How ranks wait for each other. Every kernel ends in a barrier across all ranks, which one warp of
// each enters once the rest of its grid is done. So no wait depends on blocks being resident
// together, whatever the grid, and the next kernel needs no flags at all.
#pragma once

#include "kernels/device/clock.cuh"
#include "kernels/ops/ep/arguments.h"

DEVICE const ep_rank &own_rank(const ep_launch &launch)
{
    return launch.ranks[blockIdx.y];
}

DEVICE ep_signals &own_signals(const ep_launch &launch)
{
    return *launch.peers[own_rank(launch).rank].signals;
}

// After a missed barrier nothing is known about the peers' memory, so all later kernels do nothing.
DEVICE bool group_is_broken(const ep_launch &launch)
{
    return __ldcg(&own_signals(launch).missing) != 0;
}

// Where a lane leaves notes for the rank of its number, to be read after the next barrier.
DEVICE int *notes_for_peer(const ep_launch &launch)
{
    return launch.peers[lane_index()].signals->notes[own_rank(launch).rank];
}

DEVICE bool arrives_in_time(const u32 *reached, u32 barrier, u64 timeout_ns)
{
    for (u64 deadline = now_ns() + timeout_ns;;) {
        bool last_look = now_ns() > deadline;
        u32 seen;
        asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(seen) : "l"(reached) : "memory");
        // A peer may be one barrier ahead, and the numbers wrap.
        if (int(seen - barrier) >= 0)
            return true;
        if (last_look)
            return false;
    }
}

// Publishes this rank's writes and returns once every rank's are visible. For one whole warp.
DEVICE void rank_barrier(const ep_launch &launch)
{
    const ep_rank &own = own_rank(launch);
    ep_signals &signals = own_signals(launch);
    int peer = lane_index();
    u32 barrier = __ldcg(&signals.barriers) + 1;
    __syncwarp();
    if (peer < RANKS)
        asm volatile("st.release.sys.global.u32 [%0], %1;"
                     :
                     : "l"(&launch.peers[peer].signals->reached[own.rank]), "r"(barrier)
                     : "memory");
    __syncwarp();
    bool late =
        peer < RANKS && !arrives_in_time(&signals.reached[peer], barrier, launch.timeout_ns);
    u32 missing = __ballot_sync(ALL_LANES, late);
    if (peer == 0)
        signals.barriers = barrier;
    if (peer == 0 && missing) {
        if (!own.status)
            __trap();
        *own.status = signals.missing = missing;
    }
    __syncwarp();
}

// For the whole block, once its work is done. True in the first warp of the rank's last block.
DEVICE bool finished_last(const ep_launch &launch)
{
    __syncthreads();
    if (warp_index() > 0)
        return false;
    u32 earlier = 0;
    if (lane_index() == 0)
        asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(earlier)
                     : "l"(&own_signals(launch).finished_blocks), "r"(gridDim.x - 1)
                     : "memory");
    __syncwarp();
    return uniform(earlier) == gridDim.x - 1;
}
