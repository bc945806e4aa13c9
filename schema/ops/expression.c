#include "schema/ops/expression.h"

#include <sqlite3.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/ops/axis.h"
#include "schema/util/text.h"

#define SPACES " \t\r\n"
#define WORD "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define OPERATORS "+ - * / % & | == != < <= > >= and or not in"

enum { MAX_DEPTH = 16 };

typedef enum { ARITHMETIC, BITWISE, ORDERING, EQUALITY, MEMBERSHIP, LOGIC } role;

static const struct {
    const char *text;
    role role;
} operators[] = {
    {"+", ARITHMETIC},  {"-", ARITHMETIC}, {"*", ARITHMETIC}, {"/", ARITHMETIC},
    {"%", ARITHMETIC},  {"&", BITWISE},    {"|", BITWISE},    {"<", ORDERING},
    {"<=", ORDERING},   {">", ORDERING},   {">=", ORDERING},  {"between", ORDERING},
    {"==", EQUALITY},   {"=", EQUALITY},   {"!=", EQUALITY},  {"<>", EQUALITY},
    {"in", MEMBERSHIP}, {"and", LOGIC},    {"or", LOGIC},     {"not", LOGIC},
    {",", LOGIC},
};

static const char *const functions[] = {"min", "max", "abs", "if", "cdiv", "sizeof"};

/* What is known of the text between one pair of brackets. */
typedef struct {
    bool in_term; /* a run of arithmetic is open */
    bool compared;
    bool of_sizeof;
} level;

typedef struct {
    const gt_op *op;
    gt_expression_kind kind;
    gt_variables *variables;
    sqlite3_str *sql;
    const char *rest;
    char word[64];
    level levels[MAX_DEPTH + 1];
    int depth;
    bool after_value;
    bool after_text;
    bool after_sizeof;
    role last_role;
    gt_error *error;
} translation;

bool gt_expression_function(const char *name)
{
    for (size_t i = 0; i < GT_COUNT(functions); i++)
        if (gt_equal_nocase(name, functions[i]))
            return true;
    return gt_equal_nocase(name, "iif");
}

static bool take_word(translation *t)
{
    const char *start = t->rest;
    size_t length = strspn(start, *start >= '0' && *start <= '9' ? WORD "." : WORD);
    if (*start == '\'' || *start == '"') {
        const char *close = strchr(start + 1, *start);
        if (!close)
            return gt_fail(t->error, "the string %.40s has no closing quote", start);
        length = (size_t)(close - start) + 1;
    } else if (length == 0) {
        bool pair = start[1] && ((strchr("<>=!", *start) && strchr("<>=", start[1])) ||
                                 (strchr("&|*/", *start) && start[1] == *start));
        length = pair ? 2 : gt_utf8_length(start, strlen(start));
    }
    if (length == 0 || length >= sizeof t->word)
        return gt_fail(t->error, "'%.40s...' is too long for a name or value", start);
    gt_copy(t->word, length + 1, start);
    t->rest = start + length + strspn(start + length, SPACES);
    return true;
}

/* SQLite carries on in floating point after an overflow, and the result stays floating through
 * all further arithmetic. Wrapping each whole run of arithmetic therefore catches every one. */
static void set_term(translation *t, bool open)
{
    level *here = &t->levels[t->depth];
    bool exact = t->kind != GT_EXPRESSION_SIZE && t->kind != GT_EXPRESSION_GPUS;
    if (exact && here->in_term != open)
        sqlite3_str_appendall(t->sql, open ? GT_SQL_EXACT "(" : ")");
    here->in_term = open;
}

static bool fail_text_use(translation *t)
{
    return gt_fail(t->error, "strings can only be compared, with ==, != or in");
}

static bool begin_value(translation *t, bool is_text)
{
    if (is_text && t->last_role <= ORDERING)
        return fail_text_use(t);
    set_term(t, true);
    t->after_value = true;
    t->after_text = is_text;
    return true;
}

static bool put_operator(translation *t, role kind)
{
    level *here = &t->levels[t->depth];
    if (t->after_text && kind <= ORDERING)
        return fail_text_use(t);
    if (kind >= ORDERING) {
        if (kind != LOGIC && here->compared)
            return gt_fail(t->error, "comparisons do not chain: write a < b and b < c");
        here->compared = kind != LOGIC;
    }
    set_term(t, kind == ARITHMETIC);
    sqlite3_str_appendf(t->sql, " %s ", t->word);
    t->after_value = t->after_text = false;
    t->last_role = kind;
    return true;
}

static bool open_bracket(translation *t)
{
    if (t->depth == MAX_DEPTH)
        return gt_fail(t->error, "brackets nest more than %d deep", MAX_DEPTH);
    if (t->last_role != MEMBERSHIP)
        set_term(t, true);
    sqlite3_str_appendall(t->sql, "(");
    t->levels[++t->depth] = (level){.of_sizeof = t->after_sizeof};
    t->after_sizeof = false;
    t->last_role = LOGIC;
    return true;
}

static bool close_bracket(translation *t)
{
    if (t->depth == 0)
        return gt_fail(t->error, "a ')' has no '('");
    set_term(t, false);
    t->after_text &= !t->levels[t->depth].compared && !t->levels[t->depth].of_sizeof;
    t->depth--;
    sqlite3_str_appendall(t->sql, ")");
    return true;
}

static bool put_variable(translation *t, gt_variable variable, const gt_value *sample)
{
    gt_variables *known = t->variables;
    int index = 0;
    while (index < known->count && known->items[index].name != variable.name)
        index++;
    if (index == known->count)
        known->items[known->count++] = variable;
    if (!begin_value(t, sample && sample->kind == GT_TEXT))
        return false;
    sqlite3_str_appendf(t->sql, "?%d", index + 1);
    return true;
}

/* Shapes hold the stored spelling, so 'bfloat16' has to become 'bf16' to match. */
static const char *stored_spelling(const gt_op *op, const gt_value *given)
{
    for (int i = 0; i < op->param_count; i++)
        for (int j = 0; j < op->params[i].value_count; j++)
            if (gt_value_equal(&op->params[i].values[j], given))
                return given->text;
    const char *spelling = given->text;
    for (int i = 0; i < op->axis_count; i++) {
        const gt_value *listed = gt_axis_listed(&op->axes[i], given);
        if (listed && gt_value_equal(listed, given))
            return given->text;
        spelling = listed ? listed->text : spelling;
    }
    return spelling;
}

static bool put_string(translation *t)
{
    gt_value value;
    t->word[strlen(t->word) - 1] = '\0';
    if (!gt_value_text(t->word + 1, &value, t->error) || !begin_value(t, true))
        return false;
    sqlite3_str_appendf(t->sql, "%Q", stored_spelling(t->op, &value));
    return true;
}

static bool put_literal(translation *t, gt_choices *names)
{
    gt_value value;
    if (!gt_value_parse(t->word, &value, t->error))
        return false;
    if (value.kind == GT_TEXT && gt_name_valid(t->word))
        return gt_fail(t->error, "unknown name '%s' (strings need quotes); %s", t->word,
                       gt_choices_advice(names));
    if (value.kind == GT_TEXT)
        return gt_fail(t->error, "expected a name, an integer or a quoted string at '%s'", t->word);
    begin_value(t, false);
    sqlite3_str_appendf(t->sql, "%lld", (long long)value.number);
    return true;
}

static bool put_name(translation *t)
{
    const gt_op *op = t->op;
    bool constraint = t->kind == GT_EXPRESSION_CONSTRAINT;
    gt_choices names = {.typed = t->word};
    bool launch = t->kind == GT_EXPRESSION_LAUNCH;
    for (int i = 0; (constraint || launch) && i < op->param_count; i++) {
        if (gt_equal_nocase(op->params[i].name, t->word))
            return put_variable(t, (gt_variable){.name = op->params[i].name, .is_param = true},
                                op->params[i].values);
        gt_choices_offer(&names, op->params[i].name);
    }
    int axis = gt_axis_find(op, t->word);
    if (axis >= 0 && constraint && axis == op->bucket_axis)
        return gt_fail(t->error,
                       "'%s' is the bucket axis, and a config must be correct at all its values; "
                       "use only parameters and other axes",
                       t->word);
    if (axis >= 0)
        return put_variable(t, (gt_variable){.name = op->axes[axis].name}, op->axes[axis].values);
    for (int i = 0; i < op->axis_count; i++)
        if (!constraint || i != op->bucket_axis)
            gt_choices_offer(&names, op->axes[i].name);
    static const char sm_count[] = GT_SM_COUNT;
    if (launch && gt_equal_nocase(t->word, sm_count))
        return put_variable(t, (gt_variable){.name = sm_count, .is_sm_count = true}, NULL);
    if (launch)
        gt_choices_offer(&names, sm_count);
    return put_literal(t, &names);
}

/* A word's place decides whether it is a name, so a parameter may be called `order` or `in`. */
static bool expect_value(translation *t)
{
    if (*t->word == '(')
        return open_bracket(t);
    if (t->last_role == MEMBERSHIP)
        return gt_fail(t->error, "'in' takes a list in round brackets, such as (1, 2)");
    if (*t->word == '-' || *t->word == '+')
        return put_operator(t, ARITHMETIC);
    if (gt_equal_nocase(t->word, "not"))
        return put_operator(t, LOGIC);
    if (*t->word == '\'' || *t->word == '"')
        return put_string(t);
    if (*t->rest != '(' || !gt_name_valid(t->word))
        return put_name(t);
    if (gt_equal_nocase(t->word, "if"))
        gt_copy(t->word, sizeof t->word, "iif");
    gt_choices known = {.typed = t->word};
    for (size_t i = 0; i < GT_COUNT(functions); i++)
        gt_choices_offer(&known, functions[i]);
    if (!gt_expression_function(t->word))
        return gt_fail(t->error, "unknown function '%s'; %s", t->word, gt_choices_advice(&known));
    t->after_sizeof = gt_equal_nocase(t->word, "sizeof");
    set_term(t, true);
    sqlite3_str_appendall(t->sql, t->word);
    return true;
}

static bool expect_operator(translation *t)
{
    if (*t->word == ')')
        return close_bracket(t);
    if (gt_equal_nocase(t->word, "not")) {
        set_term(t, false);
        sqlite3_str_appendall(t->sql, " not ");
        if (!*t->rest || !take_word(t) || !gt_equal_nocase(t->word, "in"))
            return gt_fail(t->error, "after a value, 'not' must be followed by 'in'");
    }
    for (size_t i = 0; i < GT_COUNT(operators); i++)
        if (gt_equal_nocase(t->word, operators[i].text) && (*t->word != ',' || t->depth > 0))
            return put_operator(t, operators[i].role);
    return gt_fail(t->error, "expected an operator at '%s'; accepted: %s", t->word, OPERATORS);
}

static bool translate(translation *t)
{
    if (strlen(t->rest) > GT_MAX_EXPRESSION)
        return gt_fail(t->error, "an expression has at most %d bytes", GT_MAX_EXPRESSION);
    sqlite3_str_appendall(t->sql, "SELECT ");
    while (*t->rest)
        if (!take_word(t) || !(t->after_value ? expect_operator(t) : expect_value(t)))
            return false;
    if (!t->after_value)
        return gt_fail(t->error, "a value is missing at the end");
    if (t->depth > 0)
        return gt_fail(t->error, "a '(' is never closed");
    set_term(t, false);
    return sqlite3_str_errcode(t->sql) == SQLITE_OK || gt_fail(t->error, "out of memory");
}

char *gt_expression_to_sql(const gt_op *op, const char *text, gt_expression_kind kind,
                           gt_variables *variables, gt_error *error)
{
    translation t = {.op = op,
                     .kind = kind,
                     .variables = variables,
                     .sql = sqlite3_str_new(NULL),
                     .rest = text + strspn(text, SPACES),
                     .last_role = LOGIC,
                     .error = error};
    variables->count = 0;
    bool ok = translate(&t);
    char *sql = sqlite3_str_finish(t.sql);
    if (ok)
        return sql;
    sqlite3_free(sql);
    return NULL;
}
