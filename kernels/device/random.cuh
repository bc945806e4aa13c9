// Random operands for checks and timing.
#pragma once

#include "kernels/device/basics.cuh"

// The splitmix64 finaliser, on a counter.
DEVICE u64 random_bits(int seed, u64 index)
{
    u64 x = (u64(seed) << 48 | index) * 0x9e3779b97f4a7c15ull;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

// The sum of two uniform draws, scaled to a deviation of 1.
DEVICE float bell(u32 bits)
{
    return (int(bits & 0xffff) - int(bits >> 16)) * (2.4494897f / 65536);
}
