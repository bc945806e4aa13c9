// Types and small helpers for all device code.
#pragma once

#define DEVICE __device__ __forceinline__

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 ALL_LANES = 0xffffffffu;

// A wait that polls this often has hung. It traps, which ends the process and frees the GPU.
constexpr u32 POLL_LIMIT = 1u << 26;

DEVICE constexpr int ceil_div(int a, int b)
{
    return (a + b - 1) / b;
}

DEVICE int lane_index()
{
    return threadIdx.x % 32;
}

// Tells the compiler that all lanes agree, which keeps the value in a uniform register.
DEVICE int uniform(int value)
{
    return __shfl_sync(ALL_LANES, value, 0);
}

DEVICE int warp_index()
{
    return uniform(threadIdx.x / 32);
}

DEVICE u32 shared_address(const void *pointer)
{
    return u32(__cvta_generic_to_shared(pointer));
}

DEVICE float warp_sum(float value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// One warp writes the count + 1 running totals of term(0), term(1), ... starting from zero.
template <typename Term> DEVICE void warp_prefix_sums(int count, int *totals, Term term)
{
    int share = ceil_div(count, 32) | 1; // odd, so that the lanes use different banks
    int begin = min(lane_index() * share, count);
    int end = min(begin + share, count);
    int own = 0;
#pragma unroll 4
    for (int i = begin; i < end; i++)
        own += term(i);
    int through = own;
    for (int distance = 1; distance < 32; distance *= 2) {
        int below = __shfl_up_sync(ALL_LANES, through, distance);
        through += lane_index() >= distance ? below : 0;
    }
    int total = through - own;
#pragma unroll 1
    for (int first = begin; first < end; first += 4) {
        int terms[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            terms[i] = first + i < end ? term(first + i) : 0;
#pragma unroll
        for (int i = 0; i < 4; total += terms[i++])
            if (first + i < end)
                totals[first + i] = total;
    }
    if (lane_index() == 31)
        totals[count] = through;
}
