/* Which devices a job's open shapes spread over: decisions on plain data. */
#pragma once

#include "daemon/gpus/placement.h"

typedef struct {
    gt_wait wait;
    int count; /* of parts to start; 0 unless `wait` is GT_WAIT_NONE */
    gt_device_set parts[GT_MAX_DEVICES];
    gt_device_set withheld; /* from later jobs */
} gt_assignment;

/* As gt_place, for as many parts as can start now, up to `most`. They are all of one kind, and
 * only the first may share its devices with other processes. */
gt_assignment gt_assign(const gt_slot *slots, int slot_count, gt_device_set reserved,
                        const gt_need *need, int most);
