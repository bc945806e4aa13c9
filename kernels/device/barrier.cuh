// Hopper's barriers, and a ring of shared-memory stages guarded by them.
#pragma once

#include "kernels/device/basics.cuh"

DEVICE void barrier_init(u32 barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

// Makes fresh barriers visible to the copy engine and to the cluster.
DEVICE void barrier_publish()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void barrier_arrive(u32 barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives at the same barrier in block `rank` of the cluster.
DEVICE void barrier_arrive_at(u32 barrier, int rank)
{
    asm volatile("{ .reg .b32 remote;"
                 "mapa.shared::cluster.u32 remote, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                 "r"(rank)
                 : "memory");
}

// Arrives, and holds the phase open until TMA has delivered `bytes`.
DEVICE void barrier_expect(u32 barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Arrives when this thread's earlier cp.async copies have landed.
DEVICE void barrier_arrive_after_copies(u32 barrier)
{
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// The loop is in PTX so that the compiler sees no divergence between matrix instructions.
DEVICE void barrier_wait(u32 barrier, u32 parity)
{
    asm volatile("{ .reg .pred ready, patient; .reg .u32 polls;\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ready, [%0], %1;\n"
                 "@ready bra DONE;\n"
                 "mov.u32 polls, 0;\n"
                 "POLL: mbarrier.try_wait.parity.shared::cta.b64 ready, [%0], %1;\n"
                 "@ready bra DONE;\n"
                 "add.u32 polls, polls, 1;\n"
                 "setp.lt.u32 patient, polls, %2;\n"
                 "@patient bra POLL;\n"
                 "trap;\n"
                 "DONE: }" ::"r"(barrier),
                 "r"(parity), "n"(POLL_LIMIT)
                 : "memory");
}

// Whether barrier_wait would return at once. The whole warp calls it.
DEVICE bool barrier_test(u32 barrier, u32 parity)
{
    u32 ready;
    asm volatile("{ .reg .pred ready; mbarrier.test_wait.parity.shared::cta.b64 ready, [%1], %2;"
                 "selp.u32 %0, 1, 0, ready; }"
                 : "=r"(ready)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return __all_sync(ALL_LANES, ready);
}

DEVICE void named_barrier_sync(int name, int threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

DEVICE void named_barrier_arrive(int name, int threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// Stores at the same address in block `rank` of the cluster.
DEVICE void store_shared_at(u32 address, int rank, int value)
{
    asm volatile("{ .reg .b32 remote;"
                 "mapa.shared::cluster.u32 remote, %0, %1;"
                 "st.relaxed.cluster.shared::cluster.u32 [remote], %2; }" ::"r"(address),
                 "r"(rank), "r"(value)
                 : "memory");
}

// Orders barriers, not ordinary memory.
DEVICE void cluster_sync()
{
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// One role's place in the ring. Each stage has a `full` and an `empty` barrier, 16 bytes in all.
struct Ring {
    u32 barriers;
    int stages;
    int stage = 0;
    u32 parity = 0;

    DEVICE u32 full() const
    {
        return barriers + 16 * stage;
    }

    DEVICE u32 empty() const
    {
        return full() + 8;
    }

    DEVICE void await_full() const
    {
        barrier_wait(full(), parity);
    }

    // Passes at once on the first lap.
    DEVICE void await_empty() const
    {
        barrier_wait(empty(), parity ^ 1);
    }

    DEVICE void advance()
    {
        if (++stage == stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    DEVICE void skip(int count)
    {
        parity ^= (stage + count) / stages & 1;
        stage = (stage + count) % stages;
    }
};
