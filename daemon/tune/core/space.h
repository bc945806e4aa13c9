/* An op's configs as points on a grid. The grid is never listed. */
#pragma once

#include "daemon/tune/core/random.h"
#include "schema/ops/op.h"

/* For each parameter, an index into its ladder. Unused entries are 0. */
typedef struct {
    uint16_t levels[GT_MAX_FIELDS];
} gt_point;

/* One parameter's values: those listed, and around them those that it may grow to. */
typedef struct {
    gt_value *values;
    int count;
    int first_listed;
    int last_listed;
    int low; /* the search keeps to these two, inclusive */
    int high;
    bool ordered;
    int group; /* GT_NONE if it acts in every group */
} gt_ladder;

typedef struct {
    const gt_op *op;
    gt_ladder ladders[GT_MAX_FIELDS];
    int count;
    int group_count; /* at least 1 */
} gt_space;

void gt_space_init(gt_space *space, const gt_op *op);
void gt_space_free(gt_space *space);

void gt_space_config(const gt_space *space, const gt_point *point, gt_config *config);
/* Finds the nearest point. True if that point is the config exactly. */
bool gt_space_locate(const gt_space *space, const gt_config *config, gt_point *point);

/* Opens the value next to `level`, in direction -1 or 1. False if it was open or does not exist. */
bool gt_space_widen(gt_space *space, int param, int level, int direction);
gt_point gt_space_random(const gt_space *space, gt_random *random);
/* Gives one parameter another value, more often a near one than a far one. */
void gt_space_mutate(const gt_space *space, gt_point *point, int param, gt_random *random);

bool gt_space_in_group(const gt_space *space, int param, int group);
/* The parameter in which two points differ; GT_NONE unless there is exactly one. */
int gt_space_only_difference(const gt_space *space, const gt_point *a, const gt_point *b);
uint64_t gt_space_hash(const gt_space *space, const gt_point *point);
/* Identifies the values that act in one group; with `code_only`, those that are compiled in. */
uint64_t gt_space_part(const gt_space *space, const gt_point *point, int group, bool code_only);
