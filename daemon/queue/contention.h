/* Watches a running job's GPUs for other processes, and for memory that they take. */
#pragma once

#include "daemon/gpus/devices.h"
#include "daemon/queue/part.h"

/* Call when the part has got its devices. */
void gt_contention_start(gt_part *part, const gt_devices *devices);

/* Call after each reading of the devices. `runner` is 0 while the part has none. Sets `busy` on
 * the part's GPUs, and returns true if it must step aside. */
bool gt_contention_check(gt_part *part, pid_t runner, gt_devices *devices);

/* Call after each reading. If what the job stepped aside for left with its runner, that
 * memory, or the second time those processes, were the runner's own, and are not mistaken again. */
void gt_contention_learn(gt_job *job, const gt_devices *devices);
