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
} gt_janitor;

void gt_janitor_start(gt_janitor *janitor, const gt_queue *queue);
void gt_janitor_wake(gt_janitor *janitor);
void gt_janitor_stop(gt_janitor *janitor);
