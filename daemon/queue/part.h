/* Some of a job's shapes, on one set of devices. A job spreads by having several parts, each with
 * a run of its own, so all samples of a duel come from one GPU. Plain bookkeeping, on the loop. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/runners/turn.h"

typedef struct gt_part {
    LIST_ENTRY(gt_part) link;
    gt_job *job;
    gt_device_set devices;
    int *shapes; /* the job's indices, ascending; never changed, so any thread may read them */
    int shape_count;
    int shapes_done;
    int64_t allowance; /* the trials that it may still make, if the job has a cap */
    double fraction;
    double left_s; /* negative if unknown */
    double started_at;
    double startup_s;       /* how long its runner took to say hello */
    int contended_readings; /* readings in a row that spoke for stepping aside */
    int unknown_requesters; /* listed processes taken to be requesters, though PIDs did not tell */
    bool giving_way;        /* to an application's job, at its next shape */
    bool stopping;
    struct gt_run *run;
} gt_part;

/* Takes the job's next open shapes, and as large a share of its remaining trials: one of `ways`
 * equal ones. There must be at least that many open shapes. */
gt_part *gt_part_new(gt_job *job, gt_device_set devices, int ways);
/* Unless `complete`, its unfinished shapes are open again. */
void gt_part_free(gt_part *part, bool complete);

/* Brings the part's and the job's progress up to date. */
void gt_part_advance(gt_part *part, const gt_findings *findings, const gt_tune_progress *progress);
/* A shape is done only now that its verdict is stored. */
void gt_part_count_stored(gt_part *part, const gt_findings *stored);

/* The part that is most worth stopping, so that idle devices can share its shapes; or NULL. */
gt_part *gt_part_to_split(const gt_job *job);
