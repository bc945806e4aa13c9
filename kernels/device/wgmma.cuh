// Hopper's warpgroup matrix instruction, 64 x WIDTH x 16, with both operands in slabs (copy.cuh).
#pragma once

#include "kernels/device/numeric.cuh"

// A matrix descriptor. `group_bytes` is the distance between groups of eight rows.
class Operand
{
    static constexpr u32 SWIZZLE_128 = 1u << 30;
    u32 low;
    u32 high;

  public:
    DEVICE Operand(u32 address, u32 group_bytes)
        : low((address & 0x3ffff) >> 4), high(SWIZZLE_128 | group_bytes >> 4)
    {
    }

    DEVICE u64 at(u32 offset) const
    {
        constexpr u32 UNUSED_LEADING_OFFSET = 1u << 16;
        u64 descriptor;
        asm("mov.b64 %0, {%1, %2};"
            : "=l"(descriptor)
            : "r"(low + (offset >> 4 | UNUSED_LEADING_OFFSET)), "r"(high));
        return descriptor;
    }
};

DEVICE void wgmma_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void wgmma_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> DEVICE void wgmma_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of the sums across a wait.
template <int COUNT> DEVICE void wgmma_pin(float (&sums)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(sums[i])::"memory");
}

template <int REGISTERS> DEVICE void warpgroup_shrink()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> DEVICE void warpgroup_grow()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// d[0 .. WIDTH/2) = a * b, added to what is there if `add`.
template <int WIDTH> DEVICE void wgmma(float *d, u64 a, u64 b, bool add);

// The instruction names every register, so each width extends the lists of the one before.
// clang-format off
#define SUMS(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_32 NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_48 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_64 NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_80 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define NAMES_96 NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_112 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define NAMES_128 NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_144 NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define NAMES_160 NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_176 NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define NAMES_192 NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_208 NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define NAMES_224 NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_240 NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define NAMES_256 NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_16 SUMS(0)
#define SUMS_32 SUMS_16, SUMS(8)
#define SUMS_48 SUMS_32, SUMS(16)
#define SUMS_64 SUMS_48, SUMS(24)
#define SUMS_80 SUMS_64, SUMS(32)
#define SUMS_96 SUMS_80, SUMS(40)
#define SUMS_112 SUMS_96, SUMS(48)
#define SUMS_128 SUMS_112, SUMS(56)
#define SUMS_144 SUMS_128, SUMS(64)
#define SUMS_160 SUMS_144, SUMS(72)
#define SUMS_176 SUMS_160, SUMS(80)
#define SUMS_192 SUMS_176, SUMS(88)
#define SUMS_208 SUMS_192, SUMS(96)
#define SUMS_224 SUMS_208, SUMS(104)
#define SUMS_240 SUMS_224, SUMS(112)
#define SUMS_256 SUMS_240, SUMS(120)

#define DEFINE_WGMMA(WIDTH, A, B, ADD)                                                     \
    template <> DEVICE void wgmma<WIDTH>(float *d, u64 a, u64 b, bool add)                 \
    {                                                                                      \
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                    \
                     "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32."                 \
                     DTYPE_PTX "." DTYPE_PTX " {" NAMES_##WIDTH "}, %" #A ", %" #B         \
                     ", add, 1, 1, 0, 0; }"                                                \
                     : SUMS_##WIDTH : "l"(a), "l"(b), "r"(int(add)));                      \
    }
DEFINE_WGMMA(16, 8, 9, 10)
DEFINE_WGMMA(32, 16, 17, 18)
DEFINE_WGMMA(48, 24, 25, 26)
DEFINE_WGMMA(64, 32, 33, 34)
DEFINE_WGMMA(80, 40, 41, 42)
DEFINE_WGMMA(96, 48, 49, 50)
DEFINE_WGMMA(112, 56, 57, 58)
DEFINE_WGMMA(128, 64, 65, 66)
DEFINE_WGMMA(144, 72, 73, 74)
DEFINE_WGMMA(160, 80, 81, 82)
DEFINE_WGMMA(176, 88, 89, 90)
DEFINE_WGMMA(192, 96, 97, 98)
DEFINE_WGMMA(208, 104, 105, 106)
DEFINE_WGMMA(224, 112, 113, 114)
DEFINE_WGMMA(240, 120, 121, 122)
DEFINE_WGMMA(256, 128, 129, 130)
// clang-format on
