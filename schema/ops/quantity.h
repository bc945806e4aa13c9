/* A number in a manifest, written as it is or as an integer expression. */
#pragma once

#include <cJSON.h>

#include "schema/ops/constraints.h"

/* {0} is the number 0. */
typedef struct {
    char *expression; /* whole numbers are kept here too, which keeps them exact */
    double real;      /* if there is no expression */
    gt_expression_kind kind;
} gt_quantity;

typedef struct {
    gt_constraints *evaluator;
    gt_expression_kind kind;
    bool real; /* fractions are accepted */
} gt_quantity_rules;

/* Free `out->expression` even after a failure. */
bool gt_quantity_read(const cJSON *item, gt_quantity_rules rules, gt_quantity *out,
                      gt_error *error);
/* As the readers in manifest_fields.h. */
bool gt_field_quantity(const cJSON *object, const char *name, gt_quantity_rules rules,
                       gt_quantity *out, gt_error *error);

bool gt_quantity_int(const gt_quantity *quantity, gt_constraints *evaluator, const gt_scope *scope,
                     int64_t *value, gt_error *error);
bool gt_quantity_real(const gt_quantity *quantity, gt_constraints *evaluator, const gt_scope *scope,
                      double *value, gt_error *error);
