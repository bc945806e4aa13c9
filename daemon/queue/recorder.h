/* The store's side of a running job: what it starts from, and what it finds. Every function
 * here runs on the store's thread. */
#pragma once

#include "daemon/queue/job.h"
#include "daemon/queue/node.h"
#include "daemon/queue/turn.h"

typedef struct {
    int64_t revision; /* of the winner when the run began */
    int failures[GT_WHY_TIMEOUT + 1];
} gt_recorder_shape;

/* Fill in the first group; the rest starts zeroed. */
typedef struct {
    gt_node *node;
    gt_entry *entry;
    int64_t job;
    const char *request;
    const char *log_path;
    const char *device;
    gt_hello hello;
    double spent_s; /* of the budget, in earlier runs */
    int compile_workers;

    gt_shape *shapes;
    int shape_count;
    gt_recorder_shape *per_shape;
    gt_constraints *constraints; /* with the tuner, these pass to whichever thread takes turns */
    gt_tuner *tuner;
    int flagged; /* winners that the hello left stale or withheld */
    int shapes_failed;
} gt_recorder;

gt_store_key gt_recorder_key(const gt_recorder *recorder, int shape);
gt_store_env gt_recorder_env(const gt_recorder *recorder);

/* Stores the hello, and makes the tuner with all that the store knows. */
bool gt_recorder_open(gt_recorder *recorder, gt_error *error);
bool gt_recorder_write(gt_recorder *recorder, const gt_findings *findings, gt_error *error);
/* Appends to the job's log, as far as that can be done. */
void gt_recorder_log(const gt_recorder *recorder, const char *bytes, size_t count);
/* On any thread, once no other uses it. */
void gt_recorder_close(gt_recorder *recorder);
