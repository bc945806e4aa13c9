/* Everything that a job knows about shapes, configs and their times. The rest of the tuner names
 * shapes and configs by their index here. Adding a record may move the others. */
#pragma once

#include "daemon/tune/core/containers.h"
#include "daemon/tune/core/space.h"
#include "schema/failure.h"

typedef struct {
    gt_shape shape;
    uint64_t family; /* shared by shapes that differ only in the bucket value */
    uint64_t code;   /* shared by shapes that run the same compiled code */
    gt_ints results;
} gt_shape_record;

typedef struct {
    gt_config config;
    gt_point point;
    bool on_grid; /* the point is the config exactly */
    gt_ints results;
} gt_config_record;

/* One config at one shape. */
typedef struct {
    int shape;
    int config;
    bool tried; /* it is a finished trial, and has a time unless it failed */
    gt_why why;
    char *message; /* NULL unless it failed in this run */
    double log_time;
    bool stalled;    /* one of its samples was far slower than the others */
    double sample_s; /* what a sample takes the runner; 0 if unknown */
    int failures;    /* alone, since it was last timed or blamed */
    int checked_by;  /* the runner process in which it last passed check; 0 if none */
} gt_result;

typedef struct {
    gt_space space;
    gt_shape_record *shapes; /* the job's own come first */
    int shape_count;
    int job_shape_count;
    gt_config_record *configs;
    int config_count;
    gt_result *results;
    int result_count;
    gt_ints trials; /* results, in the order in which they finished */
    gt_hash_index config_index;
    gt_hash_index result_index;
    gt_hash_index shape_index;
    gt_hash_index barred; /* pairs of family and config */
} gt_ledger;

void gt_ledger_init(gt_ledger *ledger, const gt_op *op, const gt_shape *shapes, int count);
void gt_ledger_free(gt_ledger *ledger);

/* These find a record, adding it if need be. A shape added here is never one of the job's own,
 * even if it equals one: times from another job are on another scale. */
int gt_ledger_shape(gt_ledger *ledger, const gt_shape *shape);
int gt_ledger_config(gt_ledger *ledger, const gt_config *config);
int gt_ledger_point(gt_ledger *ledger, const gt_point *point);
gt_result *gt_ledger_result(gt_ledger *ledger, int shape, int config);

/* These give GT_NONE or NULL if there is no record. */
int gt_ledger_find_point(const gt_ledger *ledger, const gt_point *point);
const gt_result *gt_ledger_find(const gt_ledger *ledger, int shape, int config);

void gt_ledger_record(gt_ledger *ledger, int shape, int config, gt_why why, double log_time);
bool gt_result_timed(const gt_result *result);
bool gt_ledger_tried(const gt_ledger *ledger, int shape, int config);
gt_why gt_ledger_why(const gt_ledger *ledger, int shape, int config);
void gt_ledger_fail(gt_ledger *ledger, int shape, int config, gt_why why, const char *message);
/* Rules a config out for every bucket value of the shape. */
void gt_ledger_bar(gt_ledger *ledger, int shape, int config);
bool gt_ledger_barred(const gt_ledger *ledger, int shape, int config);
/* Whether what happened at other bucket values makes the config not worth a trial here. */
bool gt_ledger_hopeless(const gt_ledger *ledger, int shape, int config);

/* Writes the shape's fastest configs, best first, and returns their number. */
int gt_ledger_leaders(const gt_ledger *ledger, int shape, int *configs, int limit);
/* The shape's fastest result, or NULL. */
const gt_result *gt_ledger_best(const gt_ledger *ledger, int shape);

/* Roughly, the number of doublings between two shapes. */
double gt_shape_distance(const gt_op *op, const gt_shape *a, const gt_shape *b);
