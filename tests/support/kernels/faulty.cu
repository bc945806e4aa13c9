// out = 2 * x, with a fault for each MODE. Only `slow` and `fast` are right, and every fault that
// ends at all is quicker than both.
constexpr int GUARD_FLOATS = (256 << 10) / sizeof(float);
constexpr long long SPIN_LIMIT_NS = 8'000'000'000;

__device__ long long now_ns()
{
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__device__ void dawdle(long long ns)
{
    for (long long end = now_ns() + ns; now_ns() < end;)
        __nanosleep(500);
}

extern "C" __global__ void twice(float *out, float *x, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    bool last = i == n - 1;
#if MODE_IS_skip
    if (last)
        return;
#endif
    out[i] = 2 * x[i];
    if (!last)
        return;
#if MODE_IS_slow
    dawdle(200'000);
#elif MODE_IS_fast
    dawdle(20'000);
#elif MODE_IS_spin
    dawdle(SPIN_LIMIT_NS);
#elif MODE_IS_trap
    __trap();
#elif MODE_IS_overrun
    out[n] = x[n];
#elif MODE_IS_underrun
    out[-1] = x[-1];
#elif MODE_IS_overread
    out[i] += 0 * x[n];
#elif MODE_IS_inexact
    out[i] += 0.01f;
#elif MODE_IS_scribble
    x[i] = 5;
#elif MODE_IS_past_guard
    out[n + GUARD_FLOATS] = 0;
#elif MODE_IS_wild
    out[1ll << 40] = 0;
#endif
}
