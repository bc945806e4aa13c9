/* The pending jobs, oldest first, and their way through the devices. Runs on the loop. */
#pragma once

#include "daemon/queue/lifecycle.h"

/* Set `node` and the observer first. Takes up the jobs that the store has as pending. */
bool gt_queue_open(gt_queue *queue, gt_error *error);
/* Interrupts the running jobs, which the next daemon resumes. */
void gt_queue_stop(gt_queue *queue);
/* Once the loop has ended. */
void gt_queue_free(gt_queue *queue);

/* For a job that is pending in the store, whether or not the queue has it already. */
void gt_queue_add(gt_queue *queue, const gt_stored_job *stored);
/* Adds the jobs, and leaves `made` empty. */
void gt_queue_adopt(gt_queue *queue, gt_rechecks *made);
/* Lets a dormant job run. */
void gt_queue_wake(gt_queue *queue, gt_job *job);
void gt_queue_cancel(gt_queue *queue, gt_job *job);
void gt_queue_pause(gt_queue *queue, bool paused);
/* Without `tuning`, jobs leave the reservation's GPUs. */
void gt_queue_renew(gt_queue *queue, gt_reservation *reservation, bool tuning);
void gt_queue_release(gt_queue *queue, gt_reservation *reservation);
/* After a reload. A running job whose manifest changed goes back into the queue; if the manifest
 * is gone or broken, the job runs on with what it has. */
void gt_queue_follow_catalog(gt_queue *queue);
