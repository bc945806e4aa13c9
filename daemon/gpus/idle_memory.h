/* Used memory that no listed process holds is taken for a process in another container. If the GPU
 * stays idle and the amount stays the same, it is a leak or the driver's own, and no reason to
 * wait. Decisions on plain data. */
#pragma once

#include "daemon/gpus/nvml.h"

/* {0} is none. */
typedef struct {
    double bytes; /* found to be idle */
    double watched_bytes;
    double watched_since;
    double seen_at;
} gt_idle_memory;

/* Takes in a reading of a GPU on which we run nothing. */
void gt_idle_memory_watch(gt_idle_memory *idle, const gt_gpu_state *state, double now,
                          double wait_s);

/* Adds GT_UNLISTED_PID to the processes if enough unlisted memory is not known to be idle. */
void gt_idle_memory_add_unlisted(const gt_idle_memory *idle, gt_gpu_state *state);
