#include "schema/ops/constraints.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "schema/dtype.h"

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

/* Rounds up, whatever the signs. */
static void cdiv(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    if (sqlite3_value_type(arguments[0]) != SQLITE_INTEGER ||
        sqlite3_value_type(arguments[1]) != SQLITE_INTEGER)
        return;
    int64_t a = sqlite3_value_int64(arguments[0]);
    int64_t b = sqlite3_value_int64(arguments[1]);
    if (b != 0 && !(a == INT64_MIN && b == -1))
        sqlite3_result_int64(context, a / b + (a % b != 0 && (a < 0) == (b < 0)));
}

static void size_of(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    const char *name = (const char *)sqlite3_value_text(arguments[0]);
    const gt_dtype *dtype = name ? gt_dtype_find(name) : NULL;
    if (dtype && dtype->bits % 8 == 0)
        sqlite3_result_int(context, dtype->bits / 8);
}

static int define(sqlite3 *db, const char *name, int argument_count,
                  void (*function)(sqlite3_context *, int, sqlite3_value **))
{
    return sqlite3_create_function(db, name, argument_count, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                   NULL, function, NULL, NULL);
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
        define(*db, GT_SQL_EXACT, 1, exact) != SQLITE_OK ||
        define(*db, "cdiv", 2, cdiv) != SQLITE_OK ||
        define(*db, "sizeof", 1, size_of) != SQLITE_OK ||
        sqlite3_set_authorizer(*db, authorize, NULL) != SQLITE_OK)
        return gt_fail(error, "cannot evaluate constraints: %s", sqlite3_errmsg(*db));
    return true;
}

static bool compile(gt_constraints *set, const char *text, gt_expression_kind kind, expression *out,
                    gt_error *error)
{
    static const char *const fields[] = {[GT_EXPRESSION_CONSTRAINT] = "constraints: ",
                                         [GT_EXPRESSION_SIZE] = "memory_bytes: ",
                                         [GT_EXPRESSION_GPUS] = "gpus: ",
                                         [GT_EXPRESSION_SHAPE] = "",
                                         [GT_EXPRESSION_LAUNCH] = ""};
    gt_error cause;
    char *sql = gt_expression_to_sql(set->op, text, kind, &out->variables, &cause);
    if (sql && sqlite3_prepare_v2(set->db, sql, -1, &out->statement, NULL) != SQLITE_OK)
        gt_error_set(&cause, "not a valid expression (%s)", sqlite3_errmsg(set->db));
    sqlite3_free(sql);
    if (!out->statement)
        return gt_fail(error, "%s\"%.200s\": %s", fields[kind], text, cause.message);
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

static void bind(const expression *e, const gt_scope *scope)
{
    for (int i = 0; i < e->variables.count; i++) {
        const gt_variable *variable = &e->variables.items[i];
        const gt_fields *fields = variable->is_param ? scope->config : scope->shape;
        const gt_value *value = fields ? gt_fields_get(fields, variable->name) : NULL;
        if (variable->is_sm_count)
            sqlite3_bind_int(e->statement, i + 1, scope->sm_count);
        else if (!value)
            sqlite3_bind_null(e->statement, i + 1);
        else if (value->kind == GT_TEXT)
            sqlite3_bind_text(e->statement, i + 1, value->text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(e->statement, i + 1, value->number);
    }
}

/* 0 where the expression has no numeric value: after a division by zero, an overflow, or with a
 * name that the config lacks. */
static double evaluate(const expression *e, const gt_shape *shape, const gt_config *config)
{
    bind(e, &(gt_scope){.shape = shape, .config = config});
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

bool gt_constraints_evaluate(gt_constraints *constraints, const char *text, gt_expression_kind kind,
                             const gt_scope *scope, int64_t *value, gt_error *error)
{
    expression e = {0};
    if (!compile(constraints, text, kind, &e, error))
        return false;
    bool ok = true;
    if (scope) {
        bind(&e, scope);
        ok = sqlite3_step(e.statement) == SQLITE_ROW &&
             sqlite3_column_type(e.statement, 0) == SQLITE_INTEGER;
        *value = ok ? sqlite3_column_int64(e.statement, 0) : 0;
    }
    sqlite3_finalize(e.statement);
    return ok || gt_fail(error,
                         "\"%.200s\" gives no integer; look for a division by zero, an overflow "
                         "or a string",
                         text);
}
