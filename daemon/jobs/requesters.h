/* The applications that asked for a job. They usually hold the GPUs themselves, so their job would
 * wait for ever if they counted as other processes. Each can speak only for itself. */
#pragma once

#include <cJSON.h>

#include "daemon/gpus/devices.h"

enum { GT_MAX_REQUESTERS = 64, GT_PROCESS_NAME_SIZE = 16 };

typedef struct {
    pid_t pid; /* 0 if it is outside the daemon's PID namespace */
    uid_t uid;
    char name[GT_PROCESS_NAME_SIZE];
} gt_requester;

/* {0} is nobody, as for an operator's job. */
typedef struct {
    gt_requester items[GT_MAX_REQUESTERS];
    int count;
} gt_requesters;

/* Reads the process's name, if it can. */
gt_requester gt_requester_describe(pid_t pid, uid_t uid);
/* Adds each process once. In a full list, it takes the place of the oldest. */
void gt_requesters_add(gt_requesters *requesters, const gt_requester *requester);

cJSON *gt_requesters_to_json(const gt_requesters *requesters);
/* Reads what gt_requesters_to_json wrote, or NULL. */
void gt_requesters_from_json(const cJSON *array, gt_requesters *requesters);

/* How many of the processes on a GPU have a requester's PID. */
int gt_requesters_on(const gt_requesters *requesters, const gt_gpu_state *gpu);

/* The GPUs on which only the requesters compute. In a container NVML may list PIDs that mean
 * nothing here. Those are taken to be the requesters if the whole node has no more of them than of
 * requesters. */
gt_device_set gt_requesters_gpus(const gt_requesters *requesters, const gt_devices *devices);
