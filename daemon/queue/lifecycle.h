/* The queue's list of jobs, and their changes of state. */
#pragma once

#include "daemon/gpus/reservations.h"
#include "daemon/queue/run.h"

typedef struct {
    gt_node *node;
    TAILQ_HEAD(, gt_job) jobs;
    gt_reservations reservations;
    bool paused;
    /* Called when a job has a new revision, or has left the queue for the store; and with id 0
     * when a standby has gone. */
    void (*on_change)(void *observer, int64_t id);
    void *observer;

    gt_run_hooks hooks;
    uv_timer_t ticker;
    double read_at;
    int standby_count; /* with those that are still ending */
    bool wants_reading;
    bool reading;
    bool timing_cpu;
    bool stopping;
} gt_queue;

/* A finished job is found only if its end could not be stored. */
gt_job *gt_queue_find(const gt_queue *queue, int64_t id);

/* Gives the job a new revision, and tells the observer. */
void gt_queue_changed(gt_queue *queue, gt_job *job);
/* Between queued and running. */
void gt_queue_move(gt_queue *queue, gt_job *job, gt_job_state state);
/* Stores how long the job has run, so that its budget outlives the daemon. */
void gt_queue_note_run(gt_queue *queue, gt_job *job);
/* The job leaves the queue once its end is stored. */
void gt_queue_finish(gt_queue *queue, gt_job *job, gt_job_state state, const char *message);
void gt_queue_remove(gt_queue *queue, gt_job *job);
