/* A job that is not finished yet. Finished ones live in the store alone. */
#pragma once

#include <cJSON.h>
#include <sys/queue.h>

#include "daemon/queue/askers.h"
#include "daemon/queue/catalog.h"
#include "daemon/queue/schedule.h"
#include "daemon/store/jobs.h"

typedef enum {
    GT_JOB_QUEUED,
    GT_JOB_RUNNING,
    GT_JOB_DONE,
    GT_JOB_FAILED,
    GT_JOB_CANCELLED,
} gt_job_state;

typedef struct {
    int shapes_done;
    int shapes_failed;
    int trials;
    double fraction;
    double left_s; /* negative if unknown */
} gt_job_progress;

/* What the queue has seen on the GPUs of a running job. */
typedef struct {
    int hidden;         /* how many listed processes are our runner's, if PIDs do not tell */
    int strikes;        /* readings in a row that showed another process */
    int listed;         /* the process count that it stepped aside for, until the next reading */
    bool invited;       /* its askers are no company */
    int unknown_askers; /* listed processes that were taken to be askers, though PIDs did not tell
                         */
} gt_job_company;

typedef struct gt_job {
    TAILQ_ENTRY(gt_job) link;
    int64_t id;
    char op[GT_NAME_SIZE];
    gt_entry *entry; /* NULL if the op is gone */
    char *request;   /* as stored; see gt_job_request */
    int shape_count;
    gt_need need;
    char kind[GT_GPU_TEXT_SIZE]; /* of device, if its request names one */
    gt_askers askers;            /* none for an operator's job */
    double created_at;
    char *log_path;

    gt_job_state state;
    bool dormant;    /* a private daemon found it, and nobody has asked for it */
    bool cancelling; /* its run is stopping */
    bool finishing;  /* its end is being stored */
    bool giving_way; /* to an application's job, at its next shape */
    char waiting_for[160];
    gt_error error;
    char target[GT_LABEL_SIZE];
    char note[256];
    gt_job_progress progress;
    bool progressed; /* since the last revision */
    int64_t revision;

    struct gt_run *run;
    gt_device_set devices; /* of its run, or of its last one */
    gt_job_company company;
    double run_started_at;
    double earlier_runs_s;
} gt_job;

typedef struct {
    double budget_s; /* 0 if none, as is `trials` */
    int64_t trials;
    int64_t seed; /* negative if none */
    bool share;
    int gpus;
    double memory_bytes;
    const gt_askers *askers;     /* NULL for an operator's job. gt_job_options_of skips these two */
    char kind[GT_GPU_TEXT_SIZE]; /* with askers: the name of the devices that it must run on */
} gt_job_options;

/* The text that is stored for a job, equal for identical requests. The caller frees it. */
char *gt_job_request(const cJSON *shapes, const gt_job_options *options);
gt_job_options gt_job_options_of(const cJSON *request);

/* Starts as queued, whatever was stored. */
gt_job *gt_job_new(const gt_stored_job *stored, const gt_catalog *catalog, const char *log_dir);
void gt_job_free(gt_job *job);

const char *gt_job_state_name(gt_job_state state);
bool gt_job_state_final(gt_job_state state);
bool gt_job_name_final(const char *state);
bool gt_job_may_move(gt_job_state from, gt_job_state to);
/* Aborts on a move that the table forbids. */
void gt_job_move(gt_job *job, gt_job_state to);

/* As `watch` returns it, without `results`. */
cJSON *gt_job_to_json(const gt_job *job);
