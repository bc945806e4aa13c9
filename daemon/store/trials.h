/* Every config that was tried, with its samples or the reason why it failed. */
#pragma once

#include "daemon/store/store.h"
#include "schema/failure.h"

typedef struct {
    int64_t job; /* 0 if none */
    gt_store_key key;
    gt_store_env env;
    const gt_config *config;
    gt_why why;
    const char *message;
    const double *samples_us;
    int sample_count;
    double median_us; /* this and the next three: 0 if unknown */
    double spread;    /* relative to the median */
    double clock_mhz;
    double temperature_c;
    double at; /* only when read */
} gt_stored_trial;

typedef bool gt_trial_visitor(void *context, const gt_stored_trial *trial);

/* One transaction, which is cheap: it survives kill -9 at once, and a power cut only after the
 * next job or duel is written. A config may be added again with further samples. */
bool gt_store_add_trials(gt_store *store, const gt_stored_trial *trials, int count,
                         gt_error *error);

/* For resuming: the job's trials of all shapes, in the order in which they were added. */
bool gt_store_job_trials(gt_store *store, int64_t job, gt_trial_visitor *visit, void *context,
                         gt_error *error);

/* For seeding: the newest `limit` trials of this shape, from any job, that had `env`'s kernel,
 * toolchain and regime. Newest first. */
bool gt_store_shape_trials(gt_store *store, const gt_store_key *key, const gt_store_env *env,
                           int limit, gt_trial_visitor *visit, void *context, gt_error *error);
