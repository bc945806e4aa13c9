/* The applications that asked for a job. They usually hold the GPUs themselves, so their job would
 * wait for ever if they counted as other processes. Each can speak only for itself. */
#pragma once

#include <cJSON.h>

#include "daemon/queue/devices.h"

enum { GT_MAX_ASKERS = 64, GT_PROCESS_NAME_SIZE = 16 };

typedef struct {
    pid_t pid; /* 0 if it is outside the daemon's PID namespace */
    uid_t uid;
    char name[GT_PROCESS_NAME_SIZE];
} gt_asker;

/* {0} is nobody, as for an operator's job. */
typedef struct {
    gt_asker items[GT_MAX_ASKERS];
    int count;
} gt_askers;

/* Reads the process's name, if it can. */
gt_asker gt_asker_describe(pid_t pid, uid_t uid);
/* Adds each process once. In a full list, it takes the place of the oldest. */
void gt_askers_add(gt_askers *askers, const gt_asker *asker);

cJSON *gt_askers_to_json(const gt_askers *askers);
/* Reads what gt_askers_to_json wrote, or NULL. */
void gt_askers_from_json(const cJSON *array, gt_askers *askers);

/* How many of the processes on a GPU have an asker's PID. */
int gt_askers_on(const gt_askers *askers, const gt_gpu_state *gpu);

/* The GPUs on which only the askers compute. In a container NVML may list PIDs that mean nothing
 * here. Those are taken to be the askers if the whole node has no more of them than of askers. */
gt_device_set gt_askers_gpus(const gt_askers *askers, const gt_devices *devices);
