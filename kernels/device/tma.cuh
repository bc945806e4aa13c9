// Tile loads by Hopper's copy engine. With CLUSTER_SIZE above 1, a load lands at the same address
// in every block of the cluster and signals the same barrier in each.
#pragma once

#include "kernels/device/basics.cuh"

struct alignas(128) TensorMap {
    u64 opaque[16];
};

// True in one lane of a converged warp. Under it, the compiler issues TMA without a lane loop.
DEVICE bool elect_one()
{
    u32 elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }"
                 : "=r"(elected));
    return elected;
}

DEVICE void tma_prefetch_map(const TensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Into L2. The address and the size are multiples of 16.
DEVICE void tma_prefetch(const void *source, int bytes)
{
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes) : "memory");
}

// Data that is read once should not push the rest out of L2.
DEVICE u64 l2_policy(bool read_once)
{
    u64 first, normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
    return read_once ? first : normal;
}

#define TMA_LOAD(rank)                                                                             \
    "cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"

template <int CLUSTER_SIZE>
DEVICE void tma_load(u32 target, const TensorMap &map, u32 barrier, u64 policy, int x, int y, int z)
{
    constexpr unsigned short EVERY_BLOCK = (1 << CLUSTER_SIZE) - 1;
    if constexpr (CLUSTER_SIZE == 1)
        asm volatile(TMA_LOAD("3d") ".L2::cache_hint [%0], [%1, {%4, %5, %6}], [%2], %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z)
                     : "memory");
    else
        asm volatile(TMA_LOAD("3d") ".multicast::cluster.L2::cache_hint"
                                    " [%0], [%1, {%4, %5, %6}], [%2], %7, %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z),
                       "h"(EVERY_BLOCK)
                     : "memory");
}

// For a four-dimensional map whose box spans the whole of dimension 0.
DEVICE void tma_load_whole_rows(u32 target, const TensorMap &map, u32 barrier, u64 policy, int x,
                                int y, int z)
{
    asm volatile(TMA_LOAD("4d") ".L2::cache_hint [%0], [%1, {%7, %4, %5, %6}], [%2], %3;"
                 :
                 : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z), "r"(0)
                 : "memory");
}

// For a five-dimensional map whose box spans the whole of dimensions 1 and 2.
template <int CLUSTER_SIZE>
DEVICE void tma_load_interleaved(u32 target, const TensorMap &map, u32 barrier, u64 policy, int x,
                                 int y, int z)
{
    constexpr unsigned short EVERY_BLOCK = (1 << CLUSTER_SIZE) - 1;
    if constexpr (CLUSTER_SIZE == 1)
        asm volatile(TMA_LOAD("5d") ".L2::cache_hint [%0], [%1, {%4, %7, %7, %5, %6}], [%2], %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z),
                       "r"(0)
                     : "memory");
    else
        asm volatile(TMA_LOAD("5d") ".multicast::cluster.L2::cache_hint"
                                    " [%0], [%1, {%4, %7, %7, %5, %6}], [%2], %8, %3;"
                     :
                     : "r"(target), "l"(&map), "r"(barrier), "l"(policy), "r"(x), "r"(y), "r"(z),
                       "r"(0), "h"(EVERY_BLOCK)
                     : "memory");
}
