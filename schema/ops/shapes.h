/* Turns what a user asked for into shapes in their stored spelling. */
#pragma once

#include <cJSON.h>

#include "schema/ops/axis.h"
#include "schema/ops/constraints.h"

enum { GT_MAX_JOB_SHAPES = 4096, GT_MAX_REPEATED_SHAPES = 65536 };

/* {0} is the empty list. */
typedef struct {
    gt_shape *items;
    int count;
    int capacity;
    uint64_t *hashes; /* of the items, to find repeats quickly */
    int repeats;      /* bounded too, as a short request can name millions */
} gt_shape_list;

/* Reads one shape from an object of axis to value. Names and dtypes may have any spelling,
 * integers may be strings, and defaults are filled in. Unless `need_bucket`, the bucket axis
 * may be left out; its `values` and `max` do not bind a lookup. Constraints are not tried. */
bool gt_shape_read(const gt_op *op, const cJSON *request, bool need_bucket, gt_shape *shape,
                   gt_error *error);

/* As gt_shape_read, but a value may be an array, and a missing bucket axis takes its sweep.
 * Appends each combination that the list lacks, with the bucket axis varying fastest.
 * A failure leaves the list as it was. */
bool gt_shapes_expand(const gt_op *op, const cJSON *request, gt_shape_list *list, gt_error *error);
void gt_shape_list_free(gt_shape_list *list);

typedef struct {
    gt_value *values;
    int count;
} gt_value_list;

/* Picks shapes by some of their axes. {0} keeps all. */
typedef struct {
    const gt_op *op;
    gt_value_list axes[GT_MAX_FIELDS]; /* in the op's order; empty for any value */
} gt_shape_filter;

/* From an object of axis to a value or an array of them. No default is filled in. Keeps `op`. Free
 * it even after a failure. */
bool gt_shape_filter_read(const gt_op *op, const cJSON *request, gt_shape_filter *filter,
                          gt_error *error);
bool gt_shape_filter_keeps(const gt_shape_filter *filter, const gt_shape *shape);
void gt_shape_filter_free(gt_shape_filter *filter);

/* Fails if the shape breaks a constraint on the axes alone, or needs more memory than
 * `device_bytes` (0 if unknown). */
bool gt_shape_tunable(const gt_op *op, gt_constraints *constraints, const gt_shape *shape,
                      double device_bytes, gt_error *error);
