// Loads and stores of data that is read once, straight into registers.
#pragma once

#include "kernels/device/basics.cuh"

// Gives zeros without reading if `inside` is false. It is no .nc load, which the assembler would
// move past the wait that it is meant to overlap.
DEVICE uint4 load_once(const uint4 *source, bool inside)
{
    uint4 piece = {};
    asm volatile("{ .reg .pred inside; setp.ne.b32 inside, %5, 0;"
                 "@inside ld.global.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(piece.x), "+r"(piece.y), "+r"(piece.z), "+r"(piece.w)
                 : "l"(source), "r"(int(inside))
                 : "memory");
    return piece;
}

// For what an earlier kernel wrote. Its line is the first to leave L2, and the unread ones stay.
DEVICE uint4 load_last_use(const void *source)
{
    uint4 piece;
    asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
                 "ld.global.cg.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], policy; }"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "l"(source)
                 : "memory");
    return piece;
}

// Stores only if `inside`, and without a branch, which would hold up the next store.
DEVICE void store_piece(void *target, uint4 piece, bool inside)
{
    asm volatile("{ .reg .pred inside; setp.ne.b32 inside, %5, 0;"
                 "@inside st.global.v4.b32 [%0], {%1, %2, %3, %4}; }"
                 :
                 : "l"(target), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w),
                   "r"(int(inside))
                 : "memory");
}

DEVICE void prefetch(const void *source)
{
    asm volatile("prefetch.global.L1 [%0];" ::"l"(source));
}
