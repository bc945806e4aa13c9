/* Watches a running job's GPUs for other processes. */
#pragma once

#include "daemon/queue/devices.h"
#include "daemon/queue/job.h"

/* Call when the job has got its devices. */
void gt_company_start(gt_job *job, const gt_devices *devices);

/* Call after each reading of the devices. `runner` is 0 while the job has none. Sets `busy` on
 * the job's GPUs, and returns true if the job must step aside. */
bool gt_company_check(gt_job *job, pid_t runner, gt_devices *devices);

/* Call after each reading for a queued job. If the company that it stepped aside for left with
 * its runner, those processes were the runner's own, and are not mistaken again. */
void gt_company_learn(gt_job *job, const gt_devices *devices);
