/* An op as its manifest describes it. Plain data, constant once parsed. */
#pragma once

#include "schema/fields.h"

enum { GT_MAX_VALUES = 4096 }; /* in one `values` or `sweep` list */

typedef enum { GT_MATCH_EXACT, GT_MATCH_CEIL, GT_MATCH_NEAREST } gt_match;
typedef enum { GT_GROW_NONE, GT_GROW_DOUBLE, GT_GROW_STEP } gt_grow;
typedef enum { GT_DEVICE_GPU, GT_DEVICE_CPU } gt_device_kind;
typedef enum { GT_REGIME_RESTED, GT_REGIME_SUSTAINED } gt_regime;

typedef struct {
    char name[GT_NAME_SIZE]; /* lower case */
    gt_match match;          /* anything but exact makes this the bucket axis */
    bool clamp;
    bool runtime;
    gt_value *values; /* none: any integer from `min` to `max` */
    int value_count;
    int64_t min;
    int64_t max;
    bool has_default;
    bool hide_default;     /* text for people leaves the axis out while it has that value */
    bool default_fits_all; /* a lookup falls back on the default's winner */
    gt_value default_value;
    int64_t *sweep;
    int sweep_count;
} gt_axis;

typedef struct {
    char name[GT_NAME_SIZE];
    gt_value *values; /* distinct and of one kind; integers ascend */
    int value_count;
    gt_grow grow;
    int64_t min; /* bounds for growing */
    int64_t max;
    bool runtime;
    char group[GT_NAME_SIZE]; /* "" may interact with every parameter */
} gt_param;

typedef struct {
    gt_fields *items;
    int count;
} gt_fields_list;

typedef struct {
    char name[GT_NAME_SIZE];
    char *description; /* "" if none */
    char *folder;
    char *builtin_runner; /* "cuda" or "cpu"; NULL if `command` is set */
    char **command;       /* ends with NULL */
    gt_device_kind device;
    int gpus;
    char *gpus_expression; /* if not NULL, it gives the count for each shape instead */
    gt_regime regime;
    double timeout_s;
    bool compile_ahead; /* further copies of the runner may be started as compile workers */
    bool start_ahead;   /* the runner may be started while its job is queued */
    gt_axis axes[GT_MAX_FIELDS]; /* in the manifest's order, as are the params */
    int axis_count;
    int bucket_axis; /* index, or -1 */
    gt_param params[GT_MAX_FIELDS];
    int param_count;
    gt_fields_list listed_configs; /* if any, a job tries only these unless it explores */
    gt_fields_list listed_shapes;  /* for `tune --all` */
    char **constraints;
    int constraint_count;
    char *memory_bytes;            /* expression over the axes, or NULL */
    struct gt_user_kernel *kernel; /* kernel.h; NULL unless the manifest brings its own */
} gt_op;
