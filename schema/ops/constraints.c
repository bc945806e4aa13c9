#include "schema/ops/constraints.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "schema/ops/expression.h"

typedef struct {
    sqlite3_stmt *statement;
    gt_variables variables;
    bool names_param;
} expression;

struct gt_constraints {
    const gt_op *op;
    sqlite3 *db;
    expression memory;
    expression gpus;
    expression rules[];
};

static void exact(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    if (sqlite3_value_type(arguments[0]) != SQLITE_FLOAT)
        sqlite3_result_value(context, arguments[0]);
}

static int authorize(void *unused, int action, const char *table, const char *function,
                     const char *database, const char *trigger)
{
    (void)unused, (void)table, (void)database, (void)trigger;
    if (action == SQLITE_FUNCTION &&
        (strcmp(function, GT_SQL_EXACT) == 0 || gt_expression_function(function)))
        return SQLITE_OK;
    return action == SQLITE_SELECT ? SQLITE_OK : SQLITE_DENY;
}

static bool open_private(sqlite3 **db, gt_error *error)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(":memory:", db, flags, NULL) != SQLITE_OK ||
        sqlite3_create_function(*db, GT_SQL_EXACT, 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                                exact, NULL, NULL) != SQLITE_OK ||
        sqlite3_set_authorizer(*db, authorize, NULL) != SQLITE_OK)
        return gt_fail(error, "cannot evaluate constraints: %s", sqlite3_errmsg(*db));
    return true;
}

static bool compile(gt_constraints *set, const char *text, gt_expression_kind kind, expression *out,
                    gt_error *error)
{
    static const char *const fields[] = {[GT_EXPRESSION_CONSTRAINT] = "constraints",
                                         [GT_EXPRESSION_SIZE] = "memory_bytes",
                                         [GT_EXPRESSION_GPUS] = "gpus"};
    gt_error cause;
    char *sql = gt_expression_to_sql(set->op, text, kind, &out->variables, &cause);
    if (sql && sqlite3_prepare_v2(set->db, sql, -1, &out->statement, NULL) != SQLITE_OK)
        gt_error_set(&cause, "not a valid expression (%s)", sqlite3_errmsg(set->db));
    sqlite3_free(sql);
    if (!out->statement)
        return gt_fail(error, "%s: \"%.200s\": %s", fields[kind], text, cause.message);
    for (int i = 0; i < out->variables.count; i++)
        out->names_param |= out->variables.items[i].is_param;
    return true;
}

gt_constraints *gt_constraints_compile(const gt_op *op, gt_error *error)
{
    gt_constraints *set =
        calloc(1, sizeof *set + (size_t)op->constraint_count * sizeof(expression));
    if (!set) {
        gt_error_set(error, "out of memory");
        return NULL;
    }
    set->op = op;
    bool ok = open_private(&set->db, error);
    for (int i = 0; ok && i < op->constraint_count; i++)
        ok = compile(set, op->constraints[i], GT_EXPRESSION_CONSTRAINT, &set->rules[i], error);
    if (ok && op->memory_bytes)
        ok = compile(set, op->memory_bytes, GT_EXPRESSION_SIZE, &set->memory, error);
    if (ok && op->gpus_expression)
        ok = compile(set, op->gpus_expression, GT_EXPRESSION_GPUS, &set->gpus, error);
    if (ok)
        return set;
    gt_constraints_free(set);
    return NULL;
}

void gt_constraints_free(gt_constraints *constraints)
{
    if (!constraints)
        return;
    for (sqlite3_stmt *s; constraints->db && (s = sqlite3_next_stmt(constraints->db, NULL));)
        sqlite3_finalize(s);
    sqlite3_close(constraints->db);
    free(constraints);
}

/* 0 where the expression has no numeric value: after a division by zero, an overflow, or with a
 * name that the config lacks. */
static double evaluate(const expression *e, const gt_shape *shape, const gt_config *config)
{
    for (int i = 0; i < e->variables.count; i++) {
        const gt_variable *variable = &e->variables.items[i];
        const gt_fields *fields = variable->is_param ? config : shape;
        const gt_value *value = fields ? gt_fields_get(fields, variable->name) : NULL;
        if (!value)
            sqlite3_bind_null(e->statement, i + 1);
        else if (value->kind == GT_TEXT)
            sqlite3_bind_text(e->statement, i + 1, value->text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(e->statement, i + 1, value->number);
    }
    double result = 0;
    if (sqlite3_step(e->statement) == SQLITE_ROW &&
        sqlite3_column_type(e->statement, 0) != SQLITE_TEXT)
        result = sqlite3_column_double(e->statement, 0);
    sqlite3_reset(e->statement);
    return result;
}

const char *gt_constraints_broken(gt_constraints *constraints, const gt_shape *shape,
                                  const gt_config *config)
{
    for (int i = 0; i < constraints->op->constraint_count; i++) {
        const expression *rule = &constraints->rules[i];
        if ((config || !rule->names_param) && evaluate(rule, shape, config) == 0)
            return constraints->op->constraints[i];
    }
    return NULL;
}

double gt_constraints_memory(gt_constraints *constraints, const gt_shape *shape)
{
    return constraints->memory.statement ? evaluate(&constraints->memory, shape, NULL) : 0;
}

double gt_constraints_gpus(gt_constraints *constraints, const gt_shape *shape)
{
    return constraints->gpus.statement ? evaluate(&constraints->gpus, shape, NULL)
                                       : constraints->op->gpus;
}
