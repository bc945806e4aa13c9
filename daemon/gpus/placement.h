/* Which devices meet a need: decisions on plain data. */
#pragma once

#include "daemon/gpus/slots.h"

/* Ordered by how near the job is to starting. */
typedef enum {
    GT_WAIT_IMPOSSIBLE, /* this node has no such devices */
    GT_WAIT_RECOVERY,
    GT_WAIT_MEMORY,
    GT_WAIT_BUSY,
    GT_WAIT_DAEMON,
    GT_WAIT_TURN,
    GT_WAIT_READING,
    GT_WAIT_NONE,
} gt_wait;

typedef struct {
    gt_wait wait;
    /* With GT_WAIT_NONE, the devices to run on. Otherwise those to keep from later jobs, so that
     * a job for several GPUs is not starved by jobs for one. */
    gt_device_set devices;
} gt_placement;

/* Devices in `reserved` count as taken. */
gt_placement gt_place(const gt_slot *slots, int slot_count, gt_device_set reserved,
                      const gt_need *need);

/* How many of the `listed` processes on a GPU are surely not ours. `recognised` of them have our
 * runner's PIDs. In a container NVML may show the host's PIDs instead, so if none is recognised,
 * `hidden` of the listed are taken to be our runner. */
int gt_foreign_processes(int listed, int recognised, int hidden);

/* Compile workers for each of `running` jobs. */
int gt_compile_share(int workers, int running);
