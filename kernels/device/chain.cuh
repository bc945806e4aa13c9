// Ordering between kernels that overlap through programmatic dependent launch. Before sm_90
// kernels do not overlap, and the first two functions do nothing.
#pragma once

#include "kernels/device/basics.cuh"

// Returns once the previous kernel has finished and its writes are visible.
DEVICE void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may start once every block has said this, so it can never starve this one.
DEVICE void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Publishes this thread's writes and those that it has synchronised with, then adds to the counter.
DEVICE void signal(u64 *counter, u64 amount)
{
    asm volatile("red.release.gpu.global.add.u64 [%0], %1;" ::"l"(counter), "l"(amount) : "memory");
}

DEVICE void warp_signal(u64 *counter, u64 amount)
{
    __syncwarp();
    if (lane_index() == 0)
        signal(counter, amount);
}

DEVICE void await_signals(const u64 *counter, u64 total)
{
    for (u32 polls = 0;; polls++) {
        u64 seen;
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(counter) : "memory");
        if (seen >= total)
            return;
        if (polls == POLL_LIMIT)
            __trap();
        __nanosleep(100);
    }
}
