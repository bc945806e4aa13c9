// Counts a launch's finished blocks in the workspace, which no earlier kernel has cleared.
//
// The count is valid only under a mark in its upper 42 bits. The first block to find none sets it,
// and the last block removes it.
#pragma once

#include "kernels/device/chain.cuh"

class BlockCount
{
    static constexpr int COUNT_BITS = 22;
    static constexpr u64 MARK = 0x1ffdac753a5ull << COUNT_BITS;
    u64 *word;

  public:
    DEVICE explicit BlockCount(u64 *word) : word(word)
    {
    }

    DEVICE void start() const
    {
        if (u64 seen = __ldcv(word); seen >> COUNT_BITS != MARK >> COUNT_BITS)
            atomicCAS(word, seen, MARK);
    }

    // Publishes the block's results too.
    DEVICE void add() const
    {
        signal(word, 1);
    }

    DEVICE void await(u32 blocks) const
    {
        for (u32 polls = 0; polls < POLL_LIMIT; polls++) {
            u64 seen;
            asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(word) : "memory");
            if (seen >> COUNT_BITS == MARK >> COUNT_BITS && seen - MARK >= blocks)
                return;
        }
        __trap();
    }

    // For a block that has waited.
    DEVICE void leave(u32 all_blocks) const
    {
        if (atomicAdd(word, 1) == MARK + all_blocks - 1)
            *word = 0;
    }
};
