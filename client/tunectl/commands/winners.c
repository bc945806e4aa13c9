/* get, list, history, pin, unpin and rollback. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

enum { INDENT = 8 };

static gt_exit ask_about_shape(gt_session *session, const char *method, gt_printer *print)
{
    const gt_arguments *arguments = session->arguments;
    cJSON *shape =
        gt_axes_parse(arguments->words + 1, arguments->word_count - 1, false, &session->error);
    if (!shape)
        return GT_EXIT_BAD_INPUT;
    cJSON *params = gt_op_params(arguments);
    cJSON_AddItemToObject(params, "shape", shape);
    if (gt_given(arguments, GT_OPT_REGIME))
        cJSON_AddStringToObject(params, "regime", arguments->options[GT_OPT_REGIME].text);
    return gt_call_and_show(session, method, params, print);
}

static void print_winner(gt_session *session, const cJSON *winner)
{
    const gt_screen *screen = &session->out;
    cJSON *op = gt_peek_op(session, gt_json_text(winner, "op", ""));
    char *shape = gt_fields_words(gt_json_get(winner, "shape"), gt_json_get(op, "shape"));
    char *config = gt_fields_words(gt_json_get(winner, "config"), gt_json_get(op, "params"));
    gt_write_entry(screen, INDENT, "Op", "%s on %s", gt_json_text(winner, "op", ""),
                   gt_json_text(winner, "target", ""));
    gt_write_entry(screen, INDENT, "Shape", "%s (%s match)", shape,
                   gt_json_text(winner, "match", ""));
    gt_write_entry(screen, INDENT, "Config", "%s", config);
    if (isfinite(gt_figure(winner, "time_us")))
        gt_write_entry(screen, INDENT, "Time", "%s",
                       gt_kernel_time(gt_figure(winner, "time_us")).text);
    gt_write_entry(screen, INDENT, "Origin", "%s%s", gt_json_text(winner, "origin", ""),
                   gt_flag(winner, "stale") ? "; stale: the toolchain or regime has changed" : "");
    free(config);
    free(shape);
    cJSON_Delete(op);
}

gt_exit gt_run_get(gt_session *session)
{
    return ask_about_shape(session, "get", print_winner);
}

static void print_changed_winner(gt_session *session, const cJSON *winner)
{
    print_winner(session, winner);
    if (!gt_flag(winner, "changed"))
        gt_write_entry(&session->out, INDENT, "Note", "nothing changed: it was %s",
                       gt_text_is(winner, "origin", "pinned") ? "pinned already" : "not pinned");
    if (gt_flag(winner, "unpublished"))
        gt_write_entry(&session->out, INDENT, "Note",
                       "stored, but lookups do not see it yet; the daemon keeps trying, and "
                       "'tunectl status' says why");
    if (gt_flag(winner, "withheld"))
        gt_write_entry(
            &session->out, INDENT, "Note",
            "withheld until it passes check under the present kernel; see 'tunectl recheck'");
}

gt_exit gt_run_pin(gt_session *session)
{
    return ask_about_shape(session, "pin", print_changed_winner);
}

gt_exit gt_run_unpin(gt_session *session)
{
    return ask_about_shape(session, "unpin", print_changed_winner);
}

gt_exit gt_run_rollback(gt_session *session)
{
    return ask_about_shape(session, "rollback", print_changed_winner);
}

static void print_winner_table(const gt_screen *screen, const cJSON *winners, const cJSON *op)
{
    gt_spread shapes = gt_spread_of(winners, "shape", gt_json_get(op, "shape"));
    gt_spread configs = gt_spread_of(winners, "config", gt_json_get(op, "params"));
    gt_spread_print_common(&shapes, screen, shapes.varying->child ? "All shapes:" : "Shape:");
    gt_spread_print_common(&configs, screen, shapes.varying->child ? "All configs:" : "Config:");
    gt_table table = {0};
    gt_spread_columns(&shapes, &table);
    table.key_columns = table.column_count;
    gt_table_column(&table, "time", GT_RIGHT);
    gt_table_column(&table, "origin", GT_LEFT);
    gt_spread_columns(&configs, &table);
    const cJSON *winner = NULL;
    cJSON_ArrayForEach(winner, winners)
    {
        bool stale = gt_flag(winner, "stale");
        gt_spread_cells(&shapes, winner, &table);
        gt_table_cell(&table, GT_PLAIN, "%s", gt_kernel_time(gt_figure(winner, "time_us")).text);
        gt_table_cell(&table, stale ? GT_WARN : GT_PLAIN, "%s%s",
                      gt_json_text(winner, "origin", ""), stale ? ", stale" : "");
        gt_spread_cells(&configs, winner, &table);
    }
    gt_newline(screen);
    gt_table_finish(&table, screen);
    gt_spread_free(&shapes);
    gt_spread_free(&configs);
}

/* Maps "OP on TARGET" to an array of its winners. */
static cJSON *group_winners(const cJSON *winners)
{
    cJSON *groups = gt_must(cJSON_CreateObject());
    const cJSON *winner = NULL;
    cJSON_ArrayForEach(winner, winners)
    {
        char *title = gt_format("%s on %s", gt_json_text(winner, "op", ""),
                                gt_json_text(winner, "target", ""));
        cJSON *group = cJSON_GetObjectItemCaseSensitive(groups, title);
        if (!group)
            group = gt_must(cJSON_AddArrayToObject(groups, title));
        cJSON_AddItemToArray(group, gt_must(cJSON_CreateObjectReference(winner->child)));
        free(title);
    }
    return groups;
}

static void print_winners(gt_session *session, const cJSON *winners)
{
    const gt_screen *screen = &session->out;
    if (cJSON_GetArraySize(winners) == 0)
        gt_write_wrapped(screen, GT_PLAIN, 0, "No winners yet; 'tunectl tune' finds some.");
    cJSON *groups = group_winners(winners);
    const cJSON *group = NULL;
    cJSON_ArrayForEach(group, groups)
    {
        cJSON *op = gt_peek_op(session, gt_json_text(group->child, "op", ""));
        gt_write_wrapped(screen, GT_BOLD, 0, "%s: %s", group->string,
                         gt_plural(cJSON_GetArraySize(group), "winner").text);
        print_winner_table(screen, group, op);
        if (group->next)
            gt_newline(screen);
        cJSON_Delete(op);
    }
    cJSON_Delete(groups);
}

gt_exit gt_run_list(gt_session *session)
{
    return gt_call_and_show(session, "list", gt_op_params(session->arguments), print_winners);
}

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

static void print_history(gt_session *session, const cJSON *duels)
{
    const gt_screen *screen = &session->out;
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, "when", GT_LEFT);
    gt_table_column(&table, "incumbent", GT_RIGHT);
    gt_table_column(&table, "challenger", GT_RIGHT);
    gt_table_column(&table, "gain", GT_RIGHT);
    gt_table_column(&table, "result", GT_LEFT);
    gt_table_column(&table, "changes", GT_PROSE);
    const cJSON *last = NULL; /* of the duels */
    const cJSON *victor = NULL;
    const cJSON *duel = NULL;
    cJSON_ArrayForEach(duel, duels)
    {
        add_duel_row(&table, duel, last);
        last = gt_json_text(duel, "change", NULL) ? last : duel;
        victor = gt_json_get(duel, gt_flag(duel, "replaced") ? "challenger" : "incumbent");
    }
    gt_table_finish(&table, screen);
    if (!last) {
        gt_write_wrapped(
            screen, GT_PLAIN, 0,
            "No duels for exactly this shape and regime; 'tunectl list' shows the tuned ones.");
        return;
    }
    char *config = gt_fields_words(victor, NULL);
    gt_newline(screen);
    gt_write_entry(screen, 13, "Last winner", "%s", *config ? config : "none");
    gt_write_entry(screen, 13, "Kernel", "%s", gt_json_text(last, "kernel", ""));
    gt_write_entry(screen, 13, "Toolchain", "%s", gt_json_text(last, "toolchain", ""));
    free(config);
}

gt_exit gt_run_history(gt_session *session)
{
    return ask_about_shape(session, "history", print_history);
}
