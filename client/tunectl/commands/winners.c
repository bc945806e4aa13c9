/* get, list, pin, unpin, rollback and forget. */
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

gt_exit gt_ask_about_shapes(gt_session *session, const char *method, bool lists, gt_printer *print)
{
    const gt_arguments *arguments = session->arguments;
    cJSON *shape =
        gt_axes_parse(arguments->words + 1, arguments->word_count - 1, lists, &session->error);
    if (!shape)
        return GT_EXIT_BAD_INPUT;
    cJSON *params = gt_op_params(arguments);
    cJSON_AddItemToObject(params, "shape", shape);
    if (gt_given(arguments, GT_OPT_REGIME))
        cJSON_AddStringToObject(params, "regime", arguments->options[GT_OPT_REGIME].text);
    if (gt_given(arguments, GT_OPT_UNDO))
        cJSON_AddTrueToObject(params, "undo");
    if (gt_given(arguments, GT_OPT_CHANGES) || (strcmp(method, "history") == 0 && !session->json))
        cJSON_AddTrueToObject(params, "changes");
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
    return gt_ask_about_shapes(session, "get", false, print_winner);
}

static void note_unpublished(gt_session *session, const cJSON *result)
{
    if (gt_flag(result, "unpublished"))
        gt_write_entry(&session->out, INDENT, "Note",
                       "stored, but lookups do not see it yet; the daemon keeps trying, and "
                       "'tunectl status' says why");
}

static void print_changed_winner(gt_session *session, const cJSON *winner)
{
    print_winner(session, winner);
    if (!gt_flag(winner, "changed"))
        gt_write_entry(&session->out, INDENT, "Note", "nothing changed: it was %s",
                       gt_text_is(winner, "origin", "pinned") ? "pinned already" : "not pinned");
    note_unpublished(session, winner);
    if (gt_flag(winner, "withheld"))
        gt_write_entry(
            &session->out, INDENT, "Note",
            "withheld until it passes check under the present kernel; see 'tunectl recheck'");
}

gt_exit gt_run_pin(gt_session *session)
{
    if (gt_given(session->arguments, GT_OPT_CONFIG))
        return gt_run_challenge(session);
    if (gt_given(session->arguments, GT_OPT_SHARE))
        return gt_refuse(session, "--share needs --config, as nothing else takes a GPU");
    return gt_ask_about_shapes(session, "pin", false, print_changed_winner);
}

gt_exit gt_run_unpin(gt_session *session)
{
    return gt_ask_about_shapes(session, "unpin", false, print_changed_winner);
}

gt_exit gt_run_rollback(gt_session *session)
{
    return gt_ask_about_shapes(session, "rollback", false, print_changed_winner);
}

static void print_forgotten(gt_session *session, const cJSON *winner)
{
    print_winner(session, winner);
    gt_write_entry(&session->out, INDENT, "Note",
                   "forgotten; 'tunectl rollback' with the same shape brings it back");
    note_unpublished(session, winner);
}

gt_exit gt_run_forget(gt_session *session)
{
    return gt_ask_about_shapes(session, "forget", false, print_forgotten);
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
        gt_write_wrapped(screen, GT_PLAIN, 0, "%s",
                         session->arguments->word_count > 1
                             ? "No winner has those axes."
                             : "No winners yet; 'tunectl tune' finds some.");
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
    const gt_arguments *arguments = session->arguments;
    if (arguments->word_count > 0 && strchr(arguments->words[0], '='))
        return gt_refuse(session, "axes need an op before them: tunectl list OP AXIS=V...");
    if (arguments->word_count > 1)
        return gt_ask_about_shapes(session, "list", true, print_winners);
    return gt_call_and_show(session, "list", gt_op_params(session->arguments), print_winners);
}
