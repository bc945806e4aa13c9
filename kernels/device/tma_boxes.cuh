// More of Hopper's copy engine, on three-dimensional maps: loads for a part of the cluster, and
// stores.
#pragma once

#include "kernels/device/tma.cuh"

// Lands in each block of the cluster whose bit is set in `blocks`.
DEVICE void tma_load_for(u32 blocks, u32 target, const TensorMap &map, u32 barrier, u64 policy,
                         int x, int y, int z)
{
    asm volatile(TMA_LOAD("3d") ".multicast::cluster.L2::cache_hint"
                                " [%0], [%1, {%4, %5, %6}], [%2], %7, %3;"
                 :
                 : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z),
                   "h"(static_cast<unsigned short>(blocks))
                 : "memory");
}

// Finishes a warp's reads and writes of shared memory before the copy engine touches it. Arriving
// at a barrier is not enough: a read that is still queued could see the next load's bytes.
DEVICE void warp_yield_to_copies()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
}

// A whole warp calls this. The lane is chosen in PTX so that the compiler sees no divergence
// between matrix instructions.
DEVICE void warp_store_box(const TensorMap &map, u32 source, u64 policy, int x, int y, int z)
{
    asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff;"
                 "@chosen cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
                 " [%0, {%3, %4, %5}], [%1], %2; }" ::"l"(&map),
                 "r"(source), "l"(policy), "r"(x), "r"(y), "r"(z)
                 : "memory");
}

DEVICE void warp_commit_stores()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Returns when all but the warp's last PENDING commits have left shared memory.
template <int PENDING> DEVICE void warp_await_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
    __syncwarp();
}
