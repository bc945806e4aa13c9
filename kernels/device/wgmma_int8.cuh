// wgmma on signed bytes, 64 x WIDTH x 32. The 32-bit sums wrap around.
#pragma once

#include "kernels/device/wgmma.cuh"

template <int COUNT> DEVICE void wgmma_pin(u32 (&sums)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+r"(sums[i])::"memory");
}

template <int WIDTH> DEVICE void wgmma(u32 *d, u64 a, u64 b, bool add);

// clang-format off
#pragma push_macro("SUMS")
#undef SUMS
#define SUMS(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3]), \
                "+r"(d[i + 4]), "+r"(d[i + 5]), "+r"(d[i + 6]), "+r"(d[i + 7])
#define DEFINE_WGMMA_INT8(WIDTH, A, B, ADD)                                                \
    template <> DEVICE void wgmma<WIDTH>(u32 *d, u64 a, u64 b, bool add)                   \
    {                                                                                      \
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                    \
                     "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k32.s32.s8.s8"            \
                     " {" NAMES_##WIDTH "}, %" #A ", %" #B ", add; }"                      \
                     : SUMS_##WIDTH : "l"(a), "l"(b), "r"(int(add)));                      \
    }
DEFINE_WGMMA_INT8(16, 8, 9, 10)
DEFINE_WGMMA_INT8(32, 16, 17, 18)
DEFINE_WGMMA_INT8(64, 32, 33, 34)
DEFINE_WGMMA_INT8(96, 48, 49, 50)
DEFINE_WGMMA_INT8(128, 64, 65, 66)
DEFINE_WGMMA_INT8(160, 80, 81, 82)
DEFINE_WGMMA_INT8(192, 96, 97, 98)
DEFINE_WGMMA_INT8(224, 112, 113, 114)
DEFINE_WGMMA_INT8(256, 128, 129, 130)
#pragma pop_macro("SUMS")
// clang-format on
