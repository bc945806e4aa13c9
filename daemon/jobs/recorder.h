/* The store's side of a running job: what it starts from, and what it finds. Every function
 * here runs on the store's thread. */
#pragma once

#include "daemon/jobs/recheck.h"
#include "daemon/runners/turn.h"
#include "daemon/store/winners.h"
#include "daemon/tune/core/containers.h"

typedef struct {
    int64_t revision; /* of the winner when the run began */
    bool withheld;
    const char *origin; /* of what a lookup serves; NULL if nothing */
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
    const int *indices; /* the job's index of each of the run's shapes, ascending */
    int shape_count;
    gt_job_options options;
    int64_t allowance; /* of new trials, if the job has a cap */
    gt_hello hello;
    double spent_s; /* of the budget, in earlier runs */
    int compile_workers;

    gt_shape *shapes;
    gt_hash_index shape_index;
    gt_recorder_shape *per_shape;
    gt_constraints *constraints; /* with the tuner, these pass to whichever thread takes turns */
    gt_tuner *tuner;
    int flagged;          /* winners that the hello left stale or withheld */
    gt_rechecks rechecks; /* made for them; for the loop to take */
} gt_recorder;

gt_store_key gt_recorder_key(const gt_recorder *recorder, int shape);
gt_store_env gt_recorder_env(const gt_recorder *recorder);

/* Stores the hello, and makes the tuner with all that the store knows. */
bool gt_recorder_open(gt_recorder *recorder, gt_error *error);
bool gt_recorder_write(gt_recorder *recorder, const gt_findings *findings, gt_error *error);
/* Part of gt_recorder_write: stores the timing of a bench, and adds its figures to `result`. */
bool gt_recorder_add_timing(const gt_recorder *recorder, const gt_verdict *verdict, cJSON *result,
                            gt_error *error);
/* Appends to the job's log, as far as that can be done. */
void gt_recorder_log(const gt_recorder *recorder, const char *bytes, size_t count);
/* On any thread, once no other uses it. */
void gt_recorder_close(gt_recorder *recorder);
