/* A runner that fails to start may be the op's fault or the GPU's. Another GPU tells which. */
#pragma once

#include "daemon/gpus/devices.h"
#include "daemon/jobs/job.h"

/* The job's runner has said hello on `set`. Sets aside the GPUs on which it could not. */
void gt_failover_started(gt_job *job, gt_device_set set, gt_devices *devices);

/* It has failed to on `set`. True if the job is to try another GPU: one on which it has started
 * before, or one for which it need not wait on other programs. */
bool gt_failover_failed(gt_job *job, gt_device_set set, const char *cause, gt_devices *devices);
