/* Respells a manifest's expression as SQL, word by word. SQLite does the parsing. */
#pragma once

#include "schema/ops/op.h"

enum { GT_MAX_EXPRESSION = 4096 }; /* bytes */

/* The SQL function, supplied by the caller, that turns an overflowed result into NULL. */
#define GT_SQL_EXACT "exact"

typedef enum {
    GT_EXPRESSION_CONSTRAINT, /* over parameters and non-bucket axes, in exact integers */
    GT_EXPRESSION_SIZE,       /* over all axes; may grow past 64 bits */
    GT_EXPRESSION_GPUS,       /* likewise */
    GT_EXPRESSION_SHAPE,      /* over all axes, in exact integers */
    GT_EXPRESSION_LAUNCH,     /* over all axes, parameters and sm_count, in exact integers */
} gt_expression_kind;

#define GT_SM_COUNT "sm_count"

typedef struct {
    const char *name; /* belongs to the op */
    bool is_param;
    bool is_sm_count;
} gt_variable;

/* Variable i is the SQL parameter ?(i + 1). */
typedef struct {
    gt_variable items[2 * GT_MAX_FIELDS + 1];
    int count;
} gt_variables;

/* A SELECT statement, to be freed with sqlite3_free. */
char *gt_expression_to_sql(const gt_op *op, const char *text, gt_expression_kind kind,
                           gt_variables *variables, gt_error *error);

/* Whether an expression may call the function. */
bool gt_expression_function(const char *name);
