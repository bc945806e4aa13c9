/* history: the duels and changes of winner of one shape, or of all that some axes pick. */
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

static void add_change(char **text, const cJSON *duel, const char *name)
{
    char *before = gt_value_words(gt_json_get(gt_json_get(duel, "incumbent"), name));
    char *after = gt_value_words(gt_json_get(gt_json_get(duel, "challenger"), name));
    if (strcmp(before, after) != 0)
        gt_extend(text, " ", "%s=%s->%s", name, *before ? before : "none", *after ? after : "none");
    free(before);
    free(after);
}

/* What set the challenger apart, and what had changed since the duel before. */
static char *describe_changes(const cJSON *duel, const cJSON *previous)
{
    const cJSON *incumbent = gt_json_get(duel, "incumbent");
    const cJSON *challenger = gt_json_get(duel, "challenger");
    char *text = gt_format("%s", "");
    const cJSON *field = NULL;
    cJSON_ArrayForEach(field, challenger)
    {
        add_change(&text, duel, field->string);
    }
    cJSON_ArrayForEach(field, incumbent)
    {
        if (cJSON_IsObject(challenger) && !gt_json_get(challenger, field->string))
            add_change(&text, duel, field->string);
    }
    if (gt_json_text(duel, "change", NULL)) {
        gt_extend(&text, ": ", "%s", gt_json_text(duel, "reason", ""));
        return text;
    }
    if (!*text)
        gt_extend(&text, "", "none");
    const char *toolchain = gt_json_text(duel, "toolchain", "");
    if (previous && !gt_text_is(previous, "kernel", gt_json_text(duel, "kernel", "")))
        gt_extend(&text, " ", "(new kernel)");
    if (previous && !gt_text_is(previous, "toolchain", toolchain))
        gt_extend(&text, " ", "(new toolchain: %s)", toolchain);
    return text;
}

static void add_duel_row(gt_table *table, const cJSON *duel, const cJSON *previous)
{
    double incumbent_us = gt_figure(duel, "incumbent_us");
    double challenger_us = gt_figure(duel, "challenger_us");
    bool replaced = gt_flag(duel, "replaced");
    char *changes = describe_changes(duel, previous);
    gt_table_cell(table, GT_PLAIN, "%s", gt_age(duel, "at").text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(incumbent_us).text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(challenger_us).text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_gain(incumbent_us, challenger_us).text);
    gt_table_cell(table, replaced ? GT_GOOD : GT_PLAIN, "%s",
                  gt_json_text(duel, "change", replaced ? "replaced" : "kept"));
    gt_table_cell(table, GT_PLAIN, "%s", changes);
    free(changes);
}

/* Returns the last duel of the last shape, or NULL. Rows have a shape if there may be several. */
static const cJSON *print_table(gt_session *session, const cJSON *duels)
{
    const gt_screen *screen = &session->out;
    cJSON *op = gt_peek_op(session, session->arguments->words[0]);
    gt_spread shapes = gt_spread_of(duels, "shape", gt_json_get(op, "shape"));
    gt_spread_print_common(&shapes, screen, shapes.varying->child ? "All shapes:" : "Shape:");
    if (shapes.common->child)
        gt_newline(screen);
    gt_table table = {0};
    gt_spread_columns(&shapes, &table);
    table.key_columns = table.column_count + 1;
    gt_table_column(&table, "when", GT_LEFT);
    gt_table_column(&table, "incumbent", GT_RIGHT);
    gt_table_column(&table, "challenger", GT_RIGHT);
    gt_table_column(&table, "gain", GT_RIGHT);
    gt_table_column(&table, "result", GT_LEFT);
    gt_table_column(&table, "changes", GT_PROSE);
    const cJSON *last = NULL;
    const cJSON *duel = NULL;
    cJSON_ArrayForEach(duel, duels)
    {
        const cJSON *shape = gt_json_get(duel, "shape");
        if (shape && !cJSON_Compare(shape, gt_json_get(last, "shape"), true))
            last = NULL;
        gt_spread_cells(&shapes, duel, &table);
        add_duel_row(&table, duel, last);
        last = gt_json_text(duel, "change", NULL) ? last : duel;
    }
    gt_table_finish(&table, screen);
    gt_spread_free(&shapes);
    cJSON_Delete(op);
    return last;
}

static void print_history(gt_session *session, const cJSON *duels)
{
    const gt_screen *screen = &session->out;
    const cJSON *last = print_table(session, duels);
    if (gt_json_get(duels->child, "shape"))
        return;
    if (!last) {
        gt_write_wrapped(
            screen, GT_PLAIN, 0,
            "No duels for exactly this shape and regime; 'tunectl list' shows the tuned ones.");
        return;
    }
    const cJSON *newest = duels->child->prev;
    const cJSON *victor =
        gt_json_get(newest, gt_flag(newest, "replaced") ? "challenger" : "incumbent");
    char *config = gt_fields_words(victor, NULL);
    gt_newline(screen);
    gt_write_entry(screen, 13, "Last winner", "%s", *config ? config : "none");
    gt_write_entry(screen, 13, "Kernel", "%s", gt_json_text(last, "kernel", ""));
    gt_write_entry(screen, 13, "Toolchain", "%s", gt_json_text(last, "toolchain", ""));
    free(config);
}

gt_exit gt_run_history(gt_session *session)
{
    return gt_ask_about_shapes(session, "history", true, print_history);
}
