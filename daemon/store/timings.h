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
    int64_t baseline_job; /* 0 if the baseline lacks the shape */
    const char *baseline_tag;
} gt_timing_pair;

typedef bool gt_pair_visitor(void *context, const gt_timing_pair *pair);

bool gt_store_add_timing(gt_store *store, const gt_stored_timing *timing, gt_error *error);

/* The job's timings, by dtype. The baseline of each series is the latest of the earlier runs that
 * have the most shapes in common with it. Unless `tag` is "", only runs with that tag count. */
bool gt_store_timing_pairs(gt_store *store, int64_t job, const char *tag, gt_pair_visitor *visit,
                           void *context, gt_error *error);

bool gt_store_has_tag(gt_store *store, const char *op, const char *tag, bool *found,
                      gt_error *error);
