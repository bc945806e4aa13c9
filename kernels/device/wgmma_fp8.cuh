// wgmma on e4m3, 64 x WIDTH x 32. It keeps only about 14 bits of each sum, so callers add its
// results up in fp32 every 128 terms.
#pragma once

#include "kernels/device/wgmma.cuh"

template <int WIDTH> DEVICE void wgmma_fp8(float *d, u64 a, u64 b, bool add);

// clang-format off
#define DEFINE_WGMMA_FP8(WIDTH, A, B, ADD)                                                 \
    template <> DEVICE void wgmma_fp8<WIDTH>(float *d, u64 a, u64 b, bool add)             \
    {                                                                                      \
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                    \
                     "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k32.f32.e4m3.e4m3"        \
                     " {" NAMES_##WIDTH "}, %" #A ", %" #B ", add, 1, 1; }"                \
                     : SUMS_##WIDTH : "l"(a), "l"(b), "r"(int(add)));                      \
    }
DEFINE_WGMMA_FP8(16, 8, 9, 10)
DEFINE_WGMMA_FP8(32, 16, 17, 18)
DEFINE_WGMMA_FP8(48, 24, 25, 26)
DEFINE_WGMMA_FP8(64, 32, 33, 34)
DEFINE_WGMMA_FP8(80, 40, 41, 42)
DEFINE_WGMMA_FP8(96, 48, 49, 50)
DEFINE_WGMMA_FP8(112, 56, 57, 58)
DEFINE_WGMMA_FP8(128, 64, 65, 66)
DEFINE_WGMMA_FP8(144, 72, 73, 74)
DEFINE_WGMMA_FP8(160, 80, 81, 82)
DEFINE_WGMMA_FP8(176, 88, 89, 90)
DEFINE_WGMMA_FP8(192, 96, 97, 98)
// clang-format on
