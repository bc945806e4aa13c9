// The GPU's wall clock. On older GPUs it ticks once a microsecond.
#pragma once

#include "kernels/device/basics.cuh"

DEVICE u64 now_ns()
{
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
