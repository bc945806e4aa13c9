/* Takes samples: device time for one launch, with L2 evicted and the stream held. */
#pragma once

#include "kernels/harness/harness.h"
#include "kernels/harness/timer_state.h"

enum { GT_TIMER_KERNELS = 4 };

typedef struct {
    gt_timer_state *shared;
    gt_buffer eviction;
    CUfunction kernels[GT_TIMER_KERNELS];
    CUevent events[GT_TIMER_BATCH][2];
    CUevent ready;
} gt_gpu_timer;

/* {0} is ready to use. */
typedef struct {
    gt_gpu_timer gpus[GT_HARNESS_GPUS];
    double last_busy_s;
} gt_timer;

/* launch(context, i) queues the work of sample i. It must not compile, load or allocate. */
typedef struct {
    gt_why (*launch)(void *context, int index, gt_error *error);
    void *context;
    /* Optional. Queued before each launch and outside its time, under the same rules. */
    gt_why (*restore)(void *context, int index, gt_error *error);
} gt_workload;

/* Takes up to GT_TIMER_BATCH samples, in order. On several GPUs, a sample is the slowest one's. */
gt_why gt_timer_sample(gt_timer *timer, gt_harness *harness, bool sustained, gt_workload work,
                       int count, gt_sample *samples, gt_error *error);
