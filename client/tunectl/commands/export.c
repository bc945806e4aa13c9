/* export: a file that cannot be written is named with its cause, and the others are written. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/model/installed.h"
#include "client/tunectl/tables/family.h"
#include "client/tunectl/tables/folder.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/registry.h"
#include "client/tunectl/view/units.h"
#include "schema/choices.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* Also as a file's name spells it. */
static bool same_target(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (gt_lower(*a) != gt_lower(*b) && !(strchr(" _", *a) && strchr(" _", *b)))
            return false;
    return *a == *b;
}

static bool same_value(const cJSON *value, const char *text)
{
    char *words = gt_value_words(value);
    const gt_dtype *dtype = gt_dtype_find(text);
    bool same = gt_equal_nocase(words, text) || (dtype && dtype == gt_dtype_find(words));
    free(words);
    return same;
}

/* A partial shape fits every value of the axes that it lacks. */
static bool is_chosen(const cJSON *row, const char *target, const cJSON *given)
{
    if (target && !same_target(target, gt_json_text(row, "target", "")))
        return false;
    for (const cJSON *axis = given->child; axis; axis = axis->next) {
        const cJSON *value = cJSON_GetObjectItem(gt_json_get(row, "shape"), axis->string);
        if (value ? !same_value(value, axis->valuestring) : !gt_flag(row, "partial"))
            return false;
    }
    return true;
}

static void choose_rows(cJSON *rows, const char *target, const cJSON *given)
{
    for (cJSON *row = rows->child, *next = NULL; row; row = next) {
        next = row->next;
        if (!is_chosen(row, target, given))
            cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
    }
}

static gt_exit check_axes(gt_session *session, const cJSON *op, const cJSON *given)
{
    const cJSON *axes = gt_json_get(op, "shape");
    for (const cJSON *axis = given->child; axes && axis; axis = axis->next) {
        gt_choices choices = {.typed = axis->string};
        for (const cJSON *known = axes->child; known; known = known->next)
            gt_choices_offer(&choices, known->string);
        if (!cJSON_GetObjectItem(axes, axis->string))
            return gt_refuse(session, "unknown axis '%.60s' for %s; %s", axis->string,
                             gt_json_text(op, "name", ""), gt_choices_advice(&choices));
    }
    return GT_EXIT_DONE;
}

/* Appends the rows of the op, or of all ops for NULL. */
static gt_exit fetch_rows(gt_session *session, const char *op, cJSON *rows)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    if (op)
        cJSON_AddStringToObject(params, "op", op);
    cJSON *more = NULL;
    gt_exit status = gt_call(session, "export", params, &more);
    while (more && more->child)
        cJSON_AddItemToArray(rows, cJSON_DetachItemViaPointer(more, more->child));
    cJSON_Delete(more);
    cJSON_Delete(params);
    return status;
}

static gt_exit make_plan(gt_session *session, const gt_file_format *format, const cJSON *given,
                         gt_outputs *outputs)
{
    const gt_arguments *arguments = session->arguments;
    cJSON *op = NULL, *rows = gt_must(cJSON_CreateArray());
    gt_exit status = format->op ? gt_fetch_op(session, format->op, &op) : GT_EXIT_DONE;
    if (status == GT_EXIT_DONE)
        status = check_axes(session, op, given);
    if (status == GT_EXIT_DONE)
        status = fetch_rows(session, format->op, rows);
    if (status == GT_EXIT_DONE && format->engine)
        status = fetch_rows(session, format->engine->pair_op, rows);
    for (const gt_family *family = gt_families; family->op && format == &gt_vllm_format; family++)
        if (status == GT_EXIT_DONE)
            status = fetch_rows(session, family->op, rows);
    if (status == GT_EXIT_DONE) {
        choose_rows(rows, arguments->options[GT_OPT_TARGET].text, given);
        char *shipped =
            format->engine && rows->child ? gt_engine_shipped_folder(format->engine) : NULL;
        gt_export_options options = {.allow_partial = gt_given(arguments, GT_OPT_ALLOW_PARTIAL),
                                     .op = op,
                                     .force = gt_given(arguments, GT_OPT_FORCE),
                                     .shipped = shipped};
        format->plan(format, rows, &options, outputs);
        free(shipped);
    }
    cJSON_Delete(rows);
    cJSON_Delete(op);
    return status;
}

/* Prints the strings of `list`, and adds them to `owner`'s warnings. `path` may be "". */
static void warn(gt_session *session, const cJSON *list, const char *path, cJSON *owner)
{
    for (const cJSON *text = list ? list->child : NULL; text; text = text->next) {
        gt_complain(&session->err, GT_WARN, "warning: %s%s%s", path, *path ? ": " : "",
                    text->valuestring);
        cJSON_AddItemToArray(gt_json_group(owner, "warnings"), gt_json_copy(text));
    }
}

/* A _down table that this export does not write was made for other rows. */
static void check_partner(const char *folder, const gt_outputs *outputs, gt_output *output)
{
    char *down = gt_moe_down_path(output->path);
    char *path = gt_format("%s/%s", folder, down);
    bool left = access(path, F_OK) == 0;
    for (size_t i = 0; left && i < outputs->count; i++)
        left = strcmp(outputs->items[i].path, down) != 0;
    if (left)
        gt_remark(&output->warnings,
                  "the _down table beside it was made for other rows, and the two "
                  "must agree on BLOCK_SIZE_M; import it and export again, or remove it");
    free(path);
    free(down);
}

static void write_output(gt_session *session, const gt_file_format *format, gt_output *output,
                         cJSON *result)
{
    const gt_arguments *arguments = session->arguments;
    gt_error error;
    bool changed = false;
    bool ok = output->content ? gt_folder_write(arguments->words[0], format, output,
                                                gt_given(arguments, GT_OPT_FORCE), &changed, &error)
                              : gt_fail(&error, "%s: %s", output->path, output->remark);
    cJSON *entry = gt_must(cJSON_CreateObject());
    cJSON_AddItemToArray(gt_json_group(result, ok ? "files" : "failed"), entry);
    cJSON_AddStringToObject(entry, "path", output->path);
    if (!ok) {
        cJSON_AddStringToObject(entry, "why", error.message);
        gt_complain(&session->err, GT_BAD, "%s", error.message);
        return;
    }
    cJSON_AddNumberToObject(entry, "rows", output->rows);
    cJSON_AddBoolToObject(entry, "changed", changed);
    warn(session, output->warnings, output->path, entry);
    for (const cJSON *note = output->notes ? output->notes->child : NULL; note; note = note->next)
        gt_complain(&session->err, GT_PLAIN, "note: %s: %s", output->path, note->valuestring);
    if (output->other_backend)
        gt_json_set(result, "other_backend", gt_must(cJSON_CreateString(output->other_backend)));
}

static void print_exported(gt_session *session, const cJSON *result)
{
    const gt_screen *screen = &session->out;
    const cJSON *files = gt_json_get(result, "files");
    const char *folder = gt_json_text(result, "folder", "");
    for (const cJSON *file = files->child; file; file = file->next) {
        gt_write(screen, GT_PLAIN, "%-9s %9s  %s", gt_flag(file, "changed") ? "wrote" : "unchanged",
                 gt_plural(gt_figure(file, "rows"), "row").text, gt_json_text(file, "path", ""));
        gt_newline(screen);
    }
    gt_write(screen, GT_BOLD, "Exported %s to %s.",
             gt_plural(cJSON_GetArraySize(files), "file").text, folder);
    const gt_engine *engine =
        gt_file_format_named(gt_json_text(result, "format", ""), NULL)->engine;
    if (engine)
        gt_write(screen, GT_PLAIN, " Restart the engine with %s=%s", engine->folder_variable,
                 folder);
    if (gt_text_is(result, "format", "mori"))
        gt_write(screen, GT_PLAIN, " MORI reads them only with MORI_EP_LAUNCH_CONFIG_MODE=AUTO");
    gt_newline(screen);
    if (!engine || !gt_json_get(result, "other_backend"))
        return;
    gt_write(screen, GT_WARN, "Also pass %s: only %s's Triton back end reads tables, and %s.",
             engine->triton_flag, engine->title, gt_json_text(result, "other_backend", ""));
    gt_newline(screen);
}

static gt_exit write_outputs(gt_session *session, const gt_file_format *format, gt_outputs *outputs)
{
    const char *folder = session->arguments->words[0];
    int lock = gt_folder_lock(folder, &session->error);
    if (lock < 0)
        return GT_EXIT_FAILED;
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(result, "format", format->name);
    cJSON_AddStringToObject(result, "folder", folder);
    const cJSON *files = gt_json_group(result, "files");
    const cJSON *failed = gt_json_group(result, "failed");
    for (size_t i = 0; i < outputs->count; i++) {
        if (format->engine)
            check_partner(folder, outputs, &outputs->items[i]);
        write_output(session, format, &outputs->items[i], result);
    }
    close(lock);
    if (files->child)
        warn(session, outputs->warnings, "", result);
    if (files->child)
        gt_show(session, result, print_exported);
    if (files->child && failed->child)
        gt_error_set(&session->error, "%s not written",
                     gt_plural(cJSON_GetArraySize(failed), "file").text);
    gt_exit status = failed->child ? GT_EXIT_FAILED : GT_EXIT_DONE;
    cJSON_Delete(result);
    return status;
}

gt_exit gt_run_export(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    const char *name = arguments->options[GT_OPT_FORMAT].text;
    if (!name)
        return gt_refuse(session, "export needs --format vllm, sglang, mori or gputune");
    if (!*arguments->words[0])
        return gt_refuse(session, "the folder's name is empty");
    const gt_file_format *format = gt_file_format_named(name, &session->error);
    cJSON *given = NULL;
    if (format)
        given =
            gt_axes_parse(arguments->words + 1, arguments->word_count - 1, false, &session->error);
    if (!given)
        return GT_EXIT_BAD_INPUT;
    gt_outputs outputs = {0};
    gt_exit status = make_plan(session, format, given, &outputs);
    if (status == GT_EXIT_DONE && outputs.count == 0) {
        bool narrowed = given->child || gt_given(arguments, GT_OPT_TARGET);
        gt_error_set(&session->error,
                     "nothing to export as %s%s%s%s; 'tunectl list' shows the winners",
                     format->name, format->op ? ": no winners of " : "",
                     format->op ? format->op : "", narrowed ? " with that target and axes" : "");
        status = GT_EXIT_NO_WINNER;
    }
    if (status == GT_EXIT_DONE)
        status = write_outputs(session, format, &outputs);
    gt_outputs_free(&outputs);
    cJSON_Delete(given);
    return status;
}
