// Asynchronous copies into shared memory. Operands lie there in slabs: rows of 64 elements
// (128 bytes) under the 128-byte swizzle, which TMA writes and wgmma reads.
#pragma once

#include "kernels/device/basics.cuh"

constexpr int SLAB_K = 64;
constexpr int SLAB_ROW_BYTES = 128;

// Where 16-byte piece `piece` of `row` lies in a slab.
DEVICE u32 slab_offset(int row, int piece)
{
    return row * SLAB_ROW_BYTES + (piece ^ row % 8) * 16;
}

// Copies 16 bytes, or writes zeros without reading if `inside` is false.
DEVICE void copy_async(u32 target, const void *source, bool inside)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
                 "r"(inside ? 16 : 0)
                 : "memory");
}

// As copy_async, for four bytes.
DEVICE void copy_word_async(u32 target, const void *source, bool inside)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(target), "l"(source),
                 "r"(inside ? 4 : 0)
                 : "memory");
}

// As copy_async, from `column + row * row_bytes`; nothing happens if `row` is negative. With the
// address sum in PTX, a gather holds one register for each row, not two.
DEVICE void copy_row_async(u32 target, const void *column, int row, u32 row_bytes, bool inside)
{
    asm volatile("{ .reg .pred wanted; .reg .u64 source;"
                 "setp.ge.s32 wanted, %2, 0;"
                 "mad.wide.u32 source, %2, %3, %1;"
                 "@wanted cp.async.cg.shared.global [%0], [source], 16, %4; }" ::"r"(target),
                 "l"(column), "r"(row), "r"(row_bytes), "r"(inside ? 16 : 0)
                 : "memory");
}

DEVICE void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> DEVICE void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// For a ring in which the whole block keeps all stages but one in flight.
template <int MAX_STAGES> DEVICE void await_oldest_stage(int stages)
{
    static_assert(MAX_STAGES == 4, "one case for each count");
    if (stages == 2)
        copy_wait<0>();
    else if (stages == 3)
        copy_wait<1>();
    else
        copy_wait<2>();
    __syncthreads();
}
