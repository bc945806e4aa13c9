#include "kernels/runner/cuda/timer.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>

enum { HOLD, BEFORE, EVICT, AFTER, KERNEL_COUNT };
enum { EVICTION_L2_SIZES = 3, SETTLED_ROUNDS = 3 };

#define IDLE_S 0.05 /* after a pause this long, warm up again */
#define RESTED_WARM_UP_S 0.002
#define SETTLING_ROUND_S 0.1
#define SETTLING_LIMIT_S 3.0
#define SETTLED_CHANGE 0.01

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static gt_why set_up(gt_timer *timer, gt_rig *rig, gt_error *error)
{
    GT_TRY(
        gt_buffer_reserve(&timer->eviction, (size_t)EVICTION_L2_SIZES * rig->gpu.l2_bytes, error));
    GT_TRY(gt_rig_poison(rig, timer->eviction.address, timer->eviction.bytes, error));
    for (int i = 0; i < 2 * GT_TIMER_BATCH; i++)
        GT_TRY_CUDA(cuEventCreate, &timer->events[i / 2][i % 2], CU_EVENT_DEFAULT);
    GT_TRY_CUDA(cuMemHostAlloc, (void **)&timer->board, sizeof *timer->board,
                CU_MEMHOSTALLOC_DEVICEMAP);
    return GT_WHY_NONE;
}

static gt_why restore(gt_workload work, int index, gt_error *error)
{
    return work.restore ? work.restore(work.context, index, error) : GT_WHY_NONE;
}

/* Runs the work back to back for about `seconds`, and gives the mean time of a launch. */
static gt_why load(gt_rig *rig, gt_workload work, int count, double seconds, double *mean_s,
                   gt_error *error)
{
    double start = now_s();
    double spent = 0;
    int launched = 0;
    for (int burst = 1; spent < seconds; spent = now_s() - start) {
        if (launched > 0)
            burst = 1 + (int)fmin(launched * (seconds - spent) / spent, 8.0 * launched);
        for (int i = 0; i < burst; i++) {
            GT_TRY(restore(work, launched % count, error));
            GT_TRY(work.launch(work.context, launched++ % count, error));
        }
        GT_TRY_CUDA(cuStreamSynchronize, rig->stream);
    }
    *mean_s = spent / launched;
    return GT_WHY_NONE;
}

static gt_why warm_up(gt_rig *rig, bool sustained, gt_workload work, int count, gt_error *error)
{
    double mean_s = 0;
    if (!sustained)
        return load(rig, work, count, RESTED_WARM_UP_S, &mean_s, error);
    double deadline = now_s() + SETTLING_LIMIT_S;
    for (int steady = 0; steady < SETTLED_ROUNDS && now_s() < deadline;) {
        double previous_s = mean_s;
        GT_TRY(load(rig, work, count, SETTLING_ROUND_S, &mean_s, error));
        steady = fabs(mean_s - previous_s) <= SETTLED_CHANGE * mean_s ? steady + 1 : 0;
    }
    return GT_WHY_NONE;
}

static gt_why queue_batch(gt_timer *timer, gt_rig *rig, const CUfunction *kernels, int rest,
                          gt_workload work, int count, gt_error *error)
{
    gt_grid single = {.threads = 1};
    gt_grid wide = {.blocks = {4 * rig->gpu.sm_count}, .threads = 512};
    uint64_t pieces = timer->eviction.bytes / 16;
    GT_TRY(gt_launch(kernels[HOLD], single, (void *[]){&timer->board}, rig->stream, error));
    for (int i = 0; i < count; i++) {
        void *sample[] = {&timer->board, &i, &rest};
        GT_TRY(restore(work, i, error));
        GT_TRY(gt_launch(kernels[BEFORE], single, sample, rig->stream, error));
        GT_TRY(gt_launch(kernels[EVICT], wide, (void *[]){&timer->eviction.address, &pieces},
                         rig->stream, error));
        GT_TRY_CUDA(cuEventRecord, timer->events[i][0], rig->stream);
        GT_TRY(work.launch(work.context, i, error));
        GT_TRY_CUDA(cuEventRecord, timer->events[i][1], rig->stream);
        GT_TRY(gt_launch(kernels[AFTER], single, sample, rig->stream, error));
    }
    return GT_WHY_NONE;
}

/* A heavy kernel pulls the clock down in every sample, which is no disturbance. So the clock is
 * only reported, and the daemon compares it with the config's other samples. */
static gt_why collect(const gt_timer *timer, int count, gt_sample *samples, gt_error *error)
{
    for (int i = 0; i < count; i++) {
        float milliseconds;
        GT_TRY_CUDA(cuEventElapsedTime, &milliseconds, timer->events[i][0], timer->events[i][1]);
        double before = timer->board->clock_mhz[i][0];
        double after = timer->board->clock_mhz[i][1];
        samples[i] =
            (gt_sample){1e3 * milliseconds, round(fmin(before, after)), timer->board->gave_up};
    }
    return GT_WHY_NONE;
}

gt_why gt_timer_sample(gt_timer *timer, gt_rig *rig, bool sustained, gt_workload work, int count,
                       gt_sample *samples, gt_error *error)
{
    static const gt_program program = {.file = "kernels/runner/cuda/timer.cu"};
    static const char *const entries[] = {"hold_stream", "before_sample", "evict_l2",
                                          "after_sample"};
    /* Loading a kernel synchronises, which would wait for the hold to give up. */
    CUfunction kernels[KERNEL_COUNT];
    for (int i = 0; i < KERNEL_COUNT; i++)
        GT_TRY(gt_modules_function(&rig->modules, &program, entries[i], &kernels[i], error));
    if (!timer->board)
        GT_TRY(set_up(timer, rig, error));
    if (now_s() - timer->last_busy_s > IDLE_S)
        GT_TRY(warm_up(rig, sustained, work, count, error));

    *timer->board = (gt_timer_board){0};
    gt_why why = queue_batch(timer, rig, kernels, !sustained, work, count, error);
    atomic_thread_fence(memory_order_seq_cst);
    *(volatile int *)&timer->board->released = 1;
    GT_TRY_CUDA(cuStreamSynchronize, rig->stream);
    timer->last_busy_s = now_s();
    return why ? why : collect(timer, count, samples, error);
}
