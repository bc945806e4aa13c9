/* What the queue's own files share. lifecycle.c has a job's changes of state. */
#pragma once

#include "daemon/queue/queue.h"

/* Gives the job a new revision, and tells the observer. */
void gt_queue_changed(gt_queue *queue, gt_job *job);
/* Between queued and running. */
void gt_queue_move(gt_queue *queue, gt_job *job, gt_job_state state);
/* Stores how long the job has run, so that its budget outlives the daemon. */
void gt_queue_note_run(gt_queue *queue, gt_job *job);
/* The job leaves the queue once its end is stored. */
void gt_queue_finish(gt_queue *queue, gt_job *job, gt_job_state state, const char *message);
void gt_queue_remove(gt_queue *queue, gt_job *job);

/* Starts what can start, and says of the other jobs what they wait for. */
void gt_queue_place(gt_queue *queue);
/* Places the jobs again once the devices are read. */
void gt_queue_read_devices(gt_queue *queue);
