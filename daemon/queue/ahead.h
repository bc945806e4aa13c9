/* Which queued jobs have their runner started ahead, as a standby. */
#pragma once

#include "daemon/queue/lifecycle.h"

/* After each placing: starts standbys for the next jobs, and ends those that are of no more use. */
void gt_ahead_update(gt_queue *queue);
void gt_ahead_freeze(gt_queue *queue, bool frozen);
/* The job's standby if it sees just these devices, which the caller then owns; or NULL. */
gt_standby *gt_ahead_take(gt_job *job, gt_device_set devices);
