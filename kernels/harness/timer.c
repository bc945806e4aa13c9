#include "kernels/harness/timer.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>

enum { HOLD, BEFORE, EVICT, AFTER };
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

static gt_why set_up(gt_gpu_timer *timer, gt_harness *harness, gt_error *error)
{
    GT_TRY(gt_buffer_reserve(&timer->eviction, (size_t)EVICTION_L2_SIZES * harness->gpu.l2_bytes,
                             error));
    GT_TRY(gt_harness_poison(harness, timer->eviction.address, timer->eviction.bytes, error));
    for (int i = 0; i < 2 * GT_TIMER_BATCH; i++)
        GT_TRY_CUDA(cuEventCreate, &timer->events[i / 2][i % 2], CU_EVENT_DEFAULT);
    GT_TRY_CUDA(cuEventCreate, &timer->ready, CU_EVENT_DISABLE_TIMING);
    GT_TRY_CUDA(cuMemHostAlloc, (void **)&timer->shared, sizeof *timer->shared,
                CU_MEMHOSTALLOC_DEVICEMAP);
    return GT_WHY_NONE;
}

static gt_why restore(gt_workload work, int index, gt_error *error)
{
    return work.restore ? work.restore(work.context, index, error) : GT_WHY_NONE;
}

/* Runs the work back to back for about `seconds`, and gives the mean time of a launch. */
static gt_why load(gt_harness *harness, gt_workload work, int count, double seconds, double *mean_s,
                   gt_error *error)
{
    double start = now_s();
    double spent = 0;
    int launched = 0;
    while (spent < seconds) {
        int burst = 1;
        if (launched > 0)
            burst = 1 + (int)fmin(launched * (seconds - spent) / spent, 8.0 * launched);
        for (int i = 0; i < burst; i++) {
            GT_TRY(restore(work, launched % count, error));
            GT_TRY(work.launch(work.context, launched++ % count, error));
        }
        GT_TRY_CUDA(cuStreamSynchronize, harness->stream);
        spent = now_s() - start;
    }
    *mean_s = spent / launched;
    return GT_WHY_NONE;
}

static gt_why warm_up(gt_harness *harness, bool sustained, gt_workload work, int count,
                      gt_error *error)
{
    double mean_s = 0;
    if (!sustained)
        return load(harness, work, count, RESTED_WARM_UP_S, &mean_s, error);
    double deadline = now_s() + SETTLING_LIMIT_S;
    for (int steady = 0; steady < SETTLED_ROUNDS && now_s() < deadline;) {
        double previous_s = mean_s;
        GT_TRY(load(harness, work, count, SETTLING_ROUND_S, &mean_s, error));
        steady = fabs(mean_s - previous_s) <= SETTLED_CHANGE * mean_s ? steady + 1 : 0;
    }
    return GT_WHY_NONE;
}

/* Loading a kernel synchronises, which would wait for the hold to give up. */
static gt_why load_kernels(gt_gpu_timer *timer, gt_harness *harness, gt_error *error)
{
    static const gt_program program = {.file = "kernels/harness/timer.cu"};
    static const char *const entries[] = {"hold_stream", "before_sample", "evict_l2",
                                          "after_sample"};
    for (int i = 0; i < GT_TIMER_KERNELS; i++)
        GT_TRY(gt_modules_function(&harness->modules, &program, entries[i], &timer->kernels[i],
                                   error));
    return timer->shared ? GT_WHY_NONE : set_up(timer, harness, error);
}

static gt_why queue_marker(gt_gpu_timer *timer, gt_harness *harness, int kernel, int sample,
                           int rest, gt_error *error)
{
    return gt_launch(timer->kernels[kernel], (gt_grid){.threads = 1},
                     (void *[]){&timer->shared, &sample, &rest}, harness->stream, error);
}

static gt_why queue_eviction(gt_gpu_timer *timer, gt_harness *harness, gt_error *error)
{
    gt_grid wide = {.blocks = {4 * harness->gpu.sm_count}, .threads = 512};
    uint64_t pieces = timer->eviction.bytes / 16;
    return gt_launch(timer->kernels[EVICT], wide, (void *[]){&timer->eviction.address, &pieces},
                     harness->stream, error);
}

/* Several GPUs start together, so that none is timed while it waits for another's eviction. */
static gt_why queue_start(gt_timer *timer, gt_harness *harness, int sample, gt_error *error)
{
    for (int gpu = 0; gpu < harness->gpus; gpu++) {
        gt_harness *own = gt_harness_enter(harness, gpu);
        GT_TRY(queue_marker(&timer->gpus[gpu], own, BEFORE, sample, 0, error));
        GT_TRY(queue_eviction(&timer->gpus[gpu], own, error));
        if (harness->gpus > 1)
            GT_TRY_CUDA(cuEventRecord, timer->gpus[gpu].ready, own->stream);
    }
    for (int gpu = harness->gpus - 1; gpu >= 0; gpu--) {
        CUstream stream = gt_harness_enter(harness, gpu)->stream;
        for (int other = 0; other < harness->gpus; other++)
            if (other != gpu)
                GT_TRY_CUDA(cuStreamWaitEvent, stream, timer->gpus[other].ready, 0);
        GT_TRY_CUDA(cuEventRecord, timer->gpus[gpu].events[sample][0], stream);
    }
    return GT_WHY_NONE;
}

static gt_why queue_batch(gt_timer *timer, gt_harness *harness, int rest, gt_workload work,
                          int count, gt_error *error)
{
    /* The other GPUs wait for the first before every sample, so holding that holds them all. */
    GT_TRY(queue_marker(&timer->gpus[0], harness, HOLD, 0, 0, error));
    for (int i = 0; i < count; i++) {
        GT_TRY(restore(work, i, error));
        GT_TRY(queue_start(timer, harness, i, error));
        GT_TRY(work.launch(work.context, i, error));
        for (int gpu = harness->gpus - 1; gpu >= 0; gpu--) {
            gt_harness *own = gt_harness_enter(harness, gpu);
            GT_TRY_CUDA(cuEventRecord, timer->gpus[gpu].events[i][1], own->stream);
            GT_TRY(queue_marker(&timer->gpus[gpu], own, AFTER, i, rest, error));
        }
    }
    return GT_WHY_NONE;
}

/* Keeps the longest time and the lowest clock of the GPUs so far. A heavy kernel pulls the clock
 * down in every sample, which is no disturbance. So the clock is only reported, and the daemon
 * compares it with the config's other samples. */
static gt_why collect(const gt_gpu_timer *timer, int count, gt_sample *samples, gt_error *error)
{
    for (int i = 0; i < count; i++) {
        float milliseconds;
        GT_TRY_CUDA(cuEventElapsedTime, &milliseconds, timer->events[i][0], timer->events[i][1]);
        double before = timer->shared->clock_mhz[i][0];
        double after = timer->shared->clock_mhz[i][1];
        samples[i] = (gt_sample){fmax(samples[i].time_us, 1e3 * milliseconds),
                                 fmin(samples[i].clock_mhz, round(fmin(before, after))),
                                 samples[i].disturbed || timer->shared->gave_up};
    }
    return GT_WHY_NONE;
}

static gt_why take_samples(gt_timer *timer, gt_harness *harness, bool sustained, gt_workload work,
                           int count, gt_sample *samples, gt_error *error)
{
    for (int gpu = harness->gpus - 1; gpu >= 0; gpu--)
        GT_TRY(load_kernels(&timer->gpus[gpu], gt_harness_enter(harness, gpu), error));
    if (now_s() - timer->last_busy_s > IDLE_S)
        GT_TRY(warm_up(harness, sustained, work, count, error));

    for (int gpu = 0; gpu < harness->gpus; gpu++)
        *timer->gpus[gpu].shared = (gt_timer_state){0};
    gt_why why = queue_batch(timer, harness, !sustained, work, count, error);
    atomic_thread_fence(memory_order_seq_cst);
    *(volatile int *)&timer->gpus[0].shared->released = 1;
    for (int i = 0; i < count; i++)
        samples[i] = (gt_sample){.clock_mhz = INFINITY};
    for (int gpu = 0; gpu < harness->gpus; gpu++) {
        GT_TRY_CUDA(cuStreamSynchronize, gt_harness_enter(harness, gpu)->stream);
        why = why ? why : collect(&timer->gpus[gpu], count, samples, error);
    }
    timer->last_busy_s = now_s();
    return why;
}

gt_why gt_timer_sample(gt_timer *timer, gt_harness *harness, bool sustained, gt_workload work,
                       int count, gt_sample *samples, gt_error *error)
{
    gt_why why = take_samples(timer, harness, sustained, work, count, samples, error);
    gt_harness_enter(harness, 0);
    return why;
}
