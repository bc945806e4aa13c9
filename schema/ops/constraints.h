/* An op's expressions, compiled once. One set serves one thread at a time. */
#pragma once

#include "schema/ops/expression.h"

typedef struct gt_constraints gt_constraints;

/* `op` must outlive the result. */
gt_constraints *gt_constraints_compile(const gt_op *op, gt_error *error);
void gt_constraints_free(gt_constraints *constraints);

/* The text of the first constraint that does not hold, or NULL. With a NULL config, only
 * constraints that name no parameter are tried. */
const char *gt_constraints_broken(gt_constraints *constraints, const gt_shape *shape,
                                  const gt_config *config);

/* What the manifest's `memory_bytes` gives for the shape; 0 if it has none. */
double gt_constraints_memory(gt_constraints *constraints, const gt_shape *shape);
/* What the manifest's `gpus` gives for the shape. A flawed expression may give less than 1. */
double gt_constraints_gpus(gt_constraints *constraints, const gt_shape *shape);

/* What the names in an expression stand for. */
typedef struct {
    const gt_shape *shape;
    const gt_config *config;
    int sm_count;
} gt_scope;

/* Compiles and evaluates one integer expression. With a NULL scope it is only compiled. */
bool gt_constraints_evaluate(gt_constraints *constraints, const char *text, gt_expression_kind kind,
                             const gt_scope *scope, int64_t *value, gt_error *error);
