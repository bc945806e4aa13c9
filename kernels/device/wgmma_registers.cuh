// wgmma with its left operand in registers, in the layout that an earlier product leaves.
#pragma once

#include "kernels/device/wgmma.cuh"

// A right operand whose slab rows run along its width, so that each row is one step of depth.
// `slab_bytes` is the distance between groups of 64 columns.
DEVICE u64 transposed_operand(u32 address, u32 offset, u32 slab_bytes)
{
    constexpr u32 SWIZZLE_128 = 1u << 30;
    constexpr u32 GROUP_BYTES = 1024;
    u64 descriptor;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(descriptor)
        : "r"(((address & 0x3ffff) >> 4) + (offset >> 4 | slab_bytes >> 4 << 16)),
          "r"(SWIZZLE_128 | GROUP_BYTES >> 4));
    return descriptor;
}

// As wgmma, with a[0 .. 4) laid out as for mma. `b` is a transposed_operand if TRANSPOSED.
template <int WIDTH> struct RegisterProduct;

// clang-format off
#define HALF_SUMS(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define NAMES_24 NAMES_16 ", %8, %9, %10, %11"
#define NAMES_40 NAMES_32 ", %16, %17, %18, %19"
#define NAMES_56 NAMES_48 ", %24, %25, %26, %27"
#define SUMS_24 SUMS_16, HALF_SUMS(8)
#define SUMS_40 SUMS_32, HALF_SUMS(16)
#define SUMS_56 SUMS_48, HALF_SUMS(24)

#define DEFINE_REGISTER_PRODUCT(WIDTH, A0, A1, A2, A3, B, ADD, TURN)                       \
    template <> struct RegisterProduct<WIDTH> {                                            \
        template <bool TRANSPOSED>                                                         \
        static DEVICE void issue(float *d, const u32 *a, u64 b, bool add)                  \
        {                                                                                  \
            asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                \
                         "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32."             \
                         DTYPE_PTX "." DTYPE_PTX " {" NAMES_##WIDTH "}, {%" #A0 ", %" #A1  \
                         ", %" #A2 ", %" #A3 "}, %" #B ", add, 1, 1, %" #TURN "; }"        \
                         : SUMS_##WIDTH                                                    \
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),             \
                           "r"(int(add)), "n"(int(TRANSPOSED)));                           \
        }                                                                                  \
    };
DEFINE_REGISTER_PRODUCT(16, 8, 9, 10, 11, 12, 13, 14)
DEFINE_REGISTER_PRODUCT(24, 12, 13, 14, 15, 16, 17, 18)
DEFINE_REGISTER_PRODUCT(32, 16, 17, 18, 19, 20, 21, 22)
DEFINE_REGISTER_PRODUCT(40, 20, 21, 22, 23, 24, 25, 26)
DEFINE_REGISTER_PRODUCT(48, 24, 25, 26, 27, 28, 29, 30)
DEFINE_REGISTER_PRODUCT(56, 28, 29, 30, 31, 32, 33, 34)
DEFINE_REGISTER_PRODUCT(64, 32, 33, 34, 35, 36, 37, 38)
DEFINE_REGISTER_PRODUCT(80, 40, 41, 42, 43, 44, 45, 46)
DEFINE_REGISTER_PRODUCT(96, 48, 49, 50, 51, 52, 53, 54)
DEFINE_REGISTER_PRODUCT(112, 56, 57, 58, 59, 60, 61, 62)
DEFINE_REGISTER_PRODUCT(128, 64, 65, 66, 67, 68, 69, 70)
DEFINE_REGISTER_PRODUCT(144, 72, 73, 74, 75, 76, 77, 78)
DEFINE_REGISTER_PRODUCT(160, 80, 81, 82, 83, 84, 85, 86)
DEFINE_REGISTER_PRODUCT(176, 88, 89, 90, 91, 92, 93, 94)
DEFINE_REGISTER_PRODUCT(192, 96, 97, 98, 99, 100, 101, 102)
DEFINE_REGISTER_PRODUCT(208, 104, 105, 106, 107, 108, 109, 110)
DEFINE_REGISTER_PRODUCT(224, 112, 113, 114, 115, 116, 117, 118)
DEFINE_REGISTER_PRODUCT(240, 120, 121, 122, 123, 124, 125, 126)
DEFINE_REGISTER_PRODUCT(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on
