/* A job that is not finished yet. Finished ones live in the store alone. */
#pragma once

#include <cJSON.h>
#include <sys/queue.h>

#include "daemon/base/callers.h"
#include "daemon/gpus/nvml.h"
#include "daemon/gpus/slots.h"
#include "daemon/jobs/requesters.h"
#include "daemon/node/catalog.h"
#include "daemon/runners/standby.h"
#include "daemon/store/jobs.h"
#include "daemon/tune/tuner.h"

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

/* What a job has learnt about its runners from the driver's reports. */
typedef struct {
    bool beside_requesters; /* it may run there */
    int hidden;             /* how many listed processes are our runner's, if PIDs do not tell */
    double own_bytes;       /* how much memory is our runner's, likewise */
    int vanished;           /* how many left together with our runner when it last stepped aside */
    /* What it has just stepped aside for, until the next reading of those devices. */
    gt_device_set left;
    int listed;
    double free_bytes; /* negative unless it was for memory */
} gt_job_contention;

/* On which GPUs its runner has started. `need.avoided` has those on which it failed to. */
typedef struct {
    gt_device_set succeeded;
    gt_device_set set_aside;
    gt_error cause; /* of the last failure */
} gt_job_starts;

/* Its runner, if that is started while the job is queued. */
typedef struct {
    gt_standby *standby;
    const gt_entry *entry; /* what it was started from; stays set once it has gone */
    gt_device_set devices;
    double until;
} gt_job_ahead;

typedef enum { GT_SHAPE_OPEN, GT_SHAPE_TAKEN, GT_SHAPE_DONE } gt_shape_state;

enum { GT_TAG_SIZE = 201 };

typedef struct {
    double budget_s; /* 0 if none, as is `trials` */
    int64_t trials;
    int64_t seed; /* negative if none */
    bool share;
    bool explore;
    int gpus;
    double memory_bytes;
    gt_tune_mode mode;
    gt_proposal proposal;    /* with GT_TUNE_RECHECK */
    const gt_config *config; /* the one proposed. Only for intake */
    const gt_caller *caller; /* whose quota it takes; NULL for the daemon. Only for intake */
    const gt_requesters *requesters; /* NULL for an operator's job. gt_job_options_of skips it */
    char kind[GT_GPU_TEXT_SIZE];     /* the driver's name for the devices to run on; "" for any */
    char tag[GT_TAG_SIZE];           /* these two are for a bench */
    char baseline[GT_TAG_SIZE];
} gt_job_options;

typedef struct gt_job {
    TAILQ_ENTRY(gt_job) link;
    int64_t id;
    char op[GT_NAME_SIZE];
    gt_entry *entry; /* NULL if the op is gone */
    char *request;   /* as stored; see gt_job_request */
    int shape_count;
    gt_need need;
    gt_requesters requesters; /* none for an operator's job */
    int64_t owner;            /* a uid; negative for the daemon */
    double created_at;
    char *log_path;

    gt_job_state state;
    bool dormant;    /* a private daemon found it, and nobody has asked for it */
    bool cancelling; /* its parts are stopping, as they are once it has an `error` */
    bool finishing;  /* its end is being stored */
    char waiting_for[160];
    gt_error error;
    char target[GT_LABEL_SIZE];
    char note[256];
    char runner_note[256];
    gt_job_progress progress;
    bool progressed; /* since the last revision */
    int64_t revision;

    gt_job_options options;
    gt_shape_state *shape_states;
    LIST_HEAD(, gt_part) parts; /* empty unless it is running */
    gt_job_contention contention;
    gt_job_starts starts;
    gt_job_ahead ahead;
    double running_since;
    double earlier_runs_s;
    double noted_at; /* when the store was last told how long it has run */
} gt_job;

/* The text that is stored for a job, equal for identical requests. The caller frees it. */
char *gt_job_request(const cJSON *shapes, const gt_job_options *options);
gt_job_options gt_job_options_of(const cJSON *request);

/* Starts as queued, whatever was stored. */
gt_job *gt_job_new(const gt_stored_job *stored, const gt_catalog *catalog, const char *log_dir);
/* Takes in what an earlier daemon did of it. Before the loop runs. */
bool gt_job_recall(gt_job *job, gt_store *store, gt_error *error);
void gt_job_free(gt_job *job);

/* How long it has held devices, in all. */
double gt_job_elapsed_s(const gt_job *job);
int gt_job_count_shapes(const gt_job *job, gt_shape_state state);

const char *gt_job_state_name(gt_job_state state);
bool gt_job_state_final(gt_job_state state);
bool gt_job_name_final(const char *state);
bool gt_job_may_move(gt_job_state from, gt_job_state to);
/* Aborts on a move that the table forbids. */
void gt_job_move(gt_job *job, gt_job_state to);

/* As `watch` returns it, without `results`. */
cJSON *gt_job_to_json(const gt_job *job);
