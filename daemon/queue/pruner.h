/* Prunes trials, jobs, logs and the compile cache to the sizes in the settings: at start, when
 * woken, and every few minutes. Runs on the loop, and does the work on other threads. */
#pragma once

#include "daemon/queue/queue.h"

/* {0} is stopped. */
typedef struct {
    const gt_queue *queue;
    uv_timer_t timer;
    bool sweeping;
    bool again;
    atomic_bool stopping;
} gt_pruner;

void gt_pruner_start(gt_pruner *pruner, const gt_queue *queue);
void gt_pruner_wake(gt_pruner *pruner);
void gt_pruner_stop(gt_pruner *pruner);
