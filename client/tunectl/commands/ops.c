#include <stdlib.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/table.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { INDENT = 12 };

static bool is_available(const cJSON *op)
{
    return gt_text_is(op, "state", "available");
}

static void print_op_list(gt_session *session, const cJSON *ops)
{
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, "op", GT_LEFT);
    gt_table_column(&table, "device", GT_LEFT);
    gt_table_column(&table, "state", GT_LEFT);
    gt_table_column(&table, "about", GT_PROSE);
    const cJSON *op = NULL;
    cJSON_ArrayForEach(op, ops)
    {
        gt_table_cell(&table, GT_PLAIN, "%s", gt_json_text(op, "name", ""));
        gt_table_cell(&table, GT_PLAIN, "%s", gt_json_text(op, "device", ""));
        gt_table_cell(&table, is_available(op) ? GT_GOOD : GT_WARN, "%s",
                      gt_json_text(op, "state", ""));
        gt_table_cell(&table, GT_PLAIN, "%s",
                      gt_json_text(op, is_available(op) ? "description" : "reason", ""));
    }
    gt_table_finish(&table, &session->out);
}

/* Adds `lead` and the named value, if the manifest has it. */
static void add_trait(char **text, const char *separator, const char *lead, const cJSON *owner,
                      const char *name)
{
    char *words = gt_value_words(gt_json_get(owner, name));
    if (*words)
        gt_extend(text, separator, "%s%s", lead, words);
    free(words);
}

static char *describe_axis(const cJSON *axis)
{
    char *text = gt_value_words(gt_json_get(axis, "values"));
    if (!*text) {
        gt_extend(&text, "", "an integer from %.0f", gt_json_number(axis, "min", 1));
        if (gt_figure(axis, "max") < (double)INT64_MAX)
            add_trait(&text, " ", "to ", axis, "max");
    }
    add_trait(&text, "; ", "default ", axis, "default");
    if (gt_text_is(axis, "match", "ceil"))
        gt_extend(&text, "; ", "lookups round up to a tuned value");
    if (gt_text_is(axis, "match", "nearest"))
        gt_extend(&text, "; ", "lookups take the nearest tuned value");
    add_trait(&text, "; ", "if left out: ", axis, "sweep");
    return text;
}

static char *describe_parameter(const cJSON *parameter)
{
    char *text = gt_value_words(gt_json_get(parameter, "values"));
    if (gt_text_is(parameter, "grow", "double") || gt_text_is(parameter, "grow", "step")) {
        gt_extend(&text, "; ", "may grow");
        add_trait(&text, " ", "from ", parameter, "min");
        add_trait(&text, " ", "to ", parameter, "max");
    }
    add_trait(&text, "; ", "group ", parameter, "group");
    return text;
}

static void print_members(const gt_screen *screen, const char *title, const cJSON *members,
                          char *(*describe)(const cJSON *))
{
    if (cJSON_GetArraySize(members) == 0)
        return;
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, title, GT_LEFT);
    gt_table_column(&table, "values", GT_PROSE);
    const cJSON *member = NULL;
    cJSON_ArrayForEach(member, members)
    {
        char *text = describe(member);
        gt_table_cell(&table, GT_PLAIN, "%s", member->string);
        gt_table_cell(&table, GT_PLAIN, "%s", text);
        free(text);
    }
    gt_newline(screen);
    gt_table_finish(&table, screen);
}

static void print_op(const gt_screen *screen, const cJSON *op)
{
    static const char *const entries[][2] = {
        {"Op", "name"},       {"About", "description"}, {"State", "state"},  {"Reason", "reason"},
        {"Device", "device"}, {"Regime", "regime"},     {"Folder", "folder"}};
    for (size_t i = 0; i < GT_COUNT(entries); i++) {
        const char *text = gt_json_text(op, entries[i][1], "");
        if (*text)
            gt_write_entry(screen, INDENT, entries[i][0], "%s", text);
    }
    print_members(screen, "axis", gt_json_get(op, "shape"), describe_axis);
    print_members(screen, "parameter", gt_json_get(op, "params"), describe_parameter);
    const cJSON *constraints = gt_json_get(op, "constraints");
    if (cJSON_GetArraySize(constraints) > 0)
        gt_newline(screen);
    const cJSON *constraint = NULL;
    cJSON_ArrayForEach(constraint, constraints)
    {
        if (cJSON_IsString(constraint))
            gt_write_entry(screen, INDENT, "Constraint", "%s", constraint->valuestring);
    }
}

static void print_op_details(gt_session *session, const cJSON *ops)
{
    const cJSON *op = NULL;
    cJSON_ArrayForEach(op, ops)
    {
        print_op(&session->out, op);
        if (op->next)
            gt_newline(&session->out);
    }
}

gt_exit gt_run_ops(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    if (gt_given(arguments, GT_OPT_CHECK))
        return gt_run_op_check(session);
    if (gt_given(arguments, GT_OPT_ARCH))
        return gt_refuse(session, "--arch needs --check DIR");
    if (arguments->word_count > 1)
        return gt_refuse(session, "unexpected '%.80s'; usage: tunectl ops [OP]",
                         arguments->words[1]);
    return gt_call_and_show(session, "ops", gt_op_params(session->arguments),
                            session->arguments->word_count > 0 ? print_op_details : print_op_list);
}
