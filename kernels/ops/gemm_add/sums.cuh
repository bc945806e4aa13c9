// The type of C, D and the sums, and the matrix instructions that make them. DTYPE_INT8 picks
// integers, which are unsigned here so that they wrap around as the tensor cores' do.
#pragma once

#include "kernels/device/mma.cuh"

#if DTYPE_INT8
using Sum = u32;
using SumPair = uint2;
using SumQuad = uint4;
#define SUM_CONSTRAINT "r"

// d[0 .. 4) += a (16 x 32) * b (32 x 8). Byte for byte, the operands lie as 16-bit ones do.
DEVICE void mma(Sum *d, const u32 (&a)[4], u32 b0, u32 b1)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#else
using Sum = float;
using SumPair = float2;
using SumQuad = float4;
#define SUM_CONSTRAINT "f"
#endif

// One matrix instruction covers this much of k.
constexpr int INSTRUCTION_BYTES = 32;

// Typed operands matter here: after a cast, the compiler copies the sums around each wgmma.
DEVICE void store_shared_pair(u32 address, Sum first, Sum second)
{
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), SUM_CONSTRAINT(first),
                 SUM_CONSTRAINT(second)
                 : "memory");
}

DEVICE void load_shared_pair(Sum *pair, u32 address)
{
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                 : "=" SUM_CONSTRAINT(pair[0]), "=" SUM_CONSTRAINT(pair[1])
                 : "r"(address)
                 : "memory");
}

DEVICE Sum load_shared_sum(u32 address)
{
    Sum sum;
    asm volatile("ld.shared.b32 %0, [%1];" : "=" SUM_CONSTRAINT(sum) : "r"(address) : "memory");
    return sum;
}
