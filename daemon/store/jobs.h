/* The persistent job queue. Requests and results are JSON text that the store does not read. */
#pragma once

#include "daemon/store/store.h"

typedef struct {
    int64_t id; /* from 1, never reused */
    const char *op;
    const char *request;
    const char *state;   /* "queued", "running", "done", "failed" or "cancelled" */
    const char *message; /* why it failed, or "" */
    double created_at;
    double started_at; /* 0 until it first runs */
    double finished_at;
    double spent_s;          /* these two as gt_store_note_job_run left them */
    const char *device_name; /* may be NULL for "" */
    int64_t owner;           /* see owners.h */
} gt_stored_job;

typedef bool gt_job_visitor(void *context, const gt_stored_job *job);
typedef bool gt_result_visitor(void *context, int shape_index, const char *result);

/* Adds a queued job. `*id` is the id to use, or 0 to have the next one chosen and written back. */
bool gt_store_add_job(gt_store *store, const char *op, const char *request, int64_t *id,
                      gt_error *error);
/* The highest id ever used, or 0. */
bool gt_store_last_job_id(gt_store *store, int64_t *id, gt_error *error);
bool gt_store_set_job_state(gt_store *store, int64_t id, const char *state, const char *message,
                            gt_error *error);

/* How long the job has run, and on what kind of device. As cheap and as lasting as a trial. */
bool gt_store_note_job_run(gt_store *store, int64_t id, double spent_s, const char *device_name,
                           gt_error *error);
/* Without `invalid` refusals. */
bool gt_store_count_job_trials(gt_store *store, int64_t id, int *count, gt_error *error);

/* Adds or replaces the result of one of the job's shapes. To make it atomic with the duel, put
 * both between gt_store_begin and gt_store_end. */
bool gt_store_set_job_result(gt_store *store, int64_t id, int shape_index, const char *result,
                             gt_error *error);

/* Every queued or running job and the newest `finished` others, oldest first. */
bool gt_store_jobs(gt_store *store, int finished, gt_job_visitor *visit, void *context,
                   gt_error *error);
/* Visits nothing if the id is unknown. */
bool gt_store_job(gt_store *store, int64_t id, gt_job_visitor *visit, void *context,
                  gt_error *error);
/* By ascending shape index. */
bool gt_store_job_results(gt_store *store, int64_t id, gt_result_visitor *visit, void *context,
                          gt_error *error);
