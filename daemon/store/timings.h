/* What runs of `bench` measured. A series is the timings of one op, dtype, regime and target. */
#pragma once

#include "daemon/store/store.h"

typedef struct {
    int sample_count; /* 0 if there is no such timing */
    double median_us;
    double spread; /* relative to the median; negative from too few samples */
} gt_timing_figures;

typedef struct {
    int64_t job;
    int shape_index;
    gt_store_key key;
    gt_store_env env;
    const gt_config *config;
    const char *dtype;
    const char *tag;
    gt_timing_figures figures;
    double clock_mhz; /* these two: 0 if unknown */
    double temperature_c;
} gt_stored_timing;

/* A timing, and that of the same shape in the baseline of its series. */
typedef struct {
    int shape_index;
    const char *dtype;
    gt_timing_figures now;
    gt_timing_figures before;
    int64_t baseline_job; /* 0 if the baseline lacks the shape; `before` may then be a duel's */
    const char *baseline_tag;
} gt_timing_pair;

enum { GT_WHOLE_SERIES = -1 }; /* in place of a shape's index */

typedef void gt_drift_visitor(void *context, const char *dtype, int shape_index, double step);
typedef bool gt_pair_visitor(void *context, const gt_timing_pair *pair);

bool gt_store_add_timing(gt_store *store, const gt_stored_timing *timing, gt_error *error);

/* The job's timings, by dtype. The baseline of each series is the latest of the earlier runs that
 * have the most shapes in common with it. Unless `tag` is "", only runs with that tag count.
 *
 * Without a tag, a shape that the baseline lacks gets the served time from a duel: the latest under
 * another kernel or toolchain, else the latest of a tuning job. An upgrade is followed by rechecks,
 * whose duels would hide what it has cost. */
bool gt_store_timing_pairs(gt_store *store, int64_t job, const char *tag, gt_pair_visitor *visit,
                           void *context, gt_error *error);

/* How far the job's shapes and series have moved between earlier runs in which nothing had changed:
 * the upper quartile of their last steps, relative. Visits only those with two steps or more.
 * Runs tagged "retiming" follow another at once, and so would understate it. */
bool gt_store_timing_drift(gt_store *store, int64_t job, gt_drift_visitor *visit, void *context,
                           gt_error *error);

bool gt_store_has_tag(gt_store *store, const char *op, const char *tag, bool *found,
                      gt_error *error);
