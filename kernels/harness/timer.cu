// The kernels around a timed sample.
#include "kernels/device/clock.cuh"
#include "kernels/harness/timer_state.h"

constexpr u64 HOLD_LIMIT_NS = 200'000'000;
constexpr u64 REST_LIMIT_NS = 1'000'000'000;
constexpr u64 CLOCK_WINDOW_NS = 8'000;

__device__ u64 sample_began_ns;

// The time at the timer's first tick after `deadline`.
DEVICE u64 tick_after(u64 deadline)
{
    u64 now = now_ns();
    for (u32 polls = 0; now <= deadline && polls < POLL_LIMIT; polls++)
        now = now_ns();
    return now;
}

// Cycles against time: NVML reports a throttle only after it has spoilt the samples.
DEVICE float measure_clock_mhz()
{
    u64 start = tick_after(now_ns());
    long long start_cycles = clock64();
    u64 end = tick_after(start + CLOCK_WINDOW_NS);
    return 1000.0f * (clock64() - start_cycles) / (end - start);
}

// Keeps launch delays on the host out of the samples.
extern "C" __global__ void hold_stream(volatile gt_timer_state *shared)
{
    u64 deadline = now_ns() + HOLD_LIMIT_NS;
    while (!shared->released)
        if (now_ns() > deadline) {
            shared->gave_up = 1;
            return;
        }
}

extern "C" __global__ void before_sample(gt_timer_state *shared, int sample)
{
    shared->clock_mhz[sample][0] = measure_clock_mhz();
    sample_began_ns = now_ns();
}

// Resting as long as the sample took halves the duty, which keeps the GPU below its power cap.
extern "C" __global__ void after_sample(gt_timer_state *shared, int sample, int rest)
{
    u64 ended = now_ns();
    shared->clock_mhz[sample][1] = measure_clock_mhz();
    u64 deadline = ended + min(ended - sample_began_ns, REST_LIMIT_NS);
    while (rest && now_ns() < deadline)
        __nanosleep(2000);
}

// Reading, not writing, leaves no dirty lines for the sample to write back.
extern "C" __global__ void evict_l2(uint4 *buffer, u64 count)
{
    u32 mixed = 0;
#pragma unroll 4
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uint4 piece = __ldcg(buffer + i);
        mixed += piece.x ^ piece.y ^ piece.z ^ piece.w;
    }
    // The buffer's words are all alike, so this never stores; the compiler cannot know that.
    if (mixed == 1)
        buffer->x = mixed;
}
