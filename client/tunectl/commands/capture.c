/* tunectl capture: makes ops of the autotuned Triton kernels that a command launches. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/tunectl/capture/recording.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/folder.h"
#include "client/tunectl/view/table.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

static void add_once(cJSON *list, const cJSON *item)
{
    for (const cJSON *other = list->child; other; other = other->next)
        if (cJSON_Compare(other, item, true))
            return;
    cJSON_AddItemToArray(list, gt_json_copy(item));
}

static cJSON *row_of(cJSON *ops, const cJSON *entry)
{
    const char *name = gt_json_text(entry, "op", "");
    for (cJSON *row = ops->child; row; row = row->next)
        if (gt_text_is(row, "op", name))
            return row;
    cJSON *row = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(row, "op", name);
    cJSON_AddStringToObject(row, "kernel", gt_json_text(entry, "kernel", ""));
    cJSON_AddItemToArray(ops, row);
    return row;
}

static cJSON *summarise(const char *folder, const cJSON *entries)
{
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(result, "folder", folder);
    cJSON *ops = gt_json_group(result, "ops");
    cJSON *skipped = gt_json_group(result, "skipped");
    for (const cJSON *entry = entries->child; entry; entry = entry->next) {
        const cJSON *shape = gt_json_get(entry, "shape");
        if (shape)
            add_once(gt_json_group(row_of(ops, entry), "shapes"), shape);
        else
            add_once(skipped, entry);
    }
    return result;
}

static void print_summary(gt_session *session, const cJSON *result)
{
    const gt_screen *out = &session->out;
    const cJSON *ops = gt_json_get(result, "ops");
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, "op", GT_LEFT);
    gt_table_column(&table, "shapes", GT_RIGHT);
    gt_table_column(&table, "kernel", GT_PROSE);
    for (const cJSON *op = ops->child; op; op = op->next) {
        const char *dot = strrchr(gt_json_text(op, "kernel", ""), '.');
        gt_table_cell(&table, GT_PLAIN, "%s", gt_json_text(op, "op", ""));
        gt_table_cell(&table, GT_PLAIN, "%d", cJSON_GetArraySize(gt_json_get(op, "shapes")));
        gt_table_cell(&table, GT_PLAIN, "%s", dot ? dot + 1 : "");
    }
    gt_table_finish(&table, out);
    for (const cJSON *entry = gt_json_get(result, "skipped")->child; entry; entry = entry->next)
        gt_write_entry(out, 16, "Left to Triton:", "%s: %s", gt_json_text(entry, "kernel", ""),
                       gt_json_text(entry, "why", ""));
    if (ops->child) {
        gt_write(out, GT_PLAIN, "Captured %s. Next: tunectl --local state --ops %s tune --all",
                 gt_plural(cJSON_GetArraySize(ops), "kernel").text,
                 gt_json_text(result, "folder", ""));
        gt_newline(out);
    }
}

static gt_exit judge(gt_session *session, const gt_recording *recording, const cJSON *result)
{
    const char *program = session->arguments->words[1];
    int status = recording->status;
    if (status != 0 && !recording->interrupted)
        gt_error_set(&session->error, "%.200s ended with %s %d; what it had launched is kept",
                     program, WIFEXITED(status) ? "status" : "signal",
                     WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    else if (gt_json_get(result, "ops")->child)
        return GT_EXIT_DONE;
    else if (recording->entries->child)
        gt_error_set(&session->error, "no kernel could be captured");
    else
        gt_error_set(&session->error,
                     "%.200s launched no @triton.autotune kernel that has several configs, or it "
                     "does not pass PYTHONPATH on",
                     program);
    return GT_EXIT_FAILED;
}

/* Absolute, since the command may change its directory. The caller frees it. */
static char *make_folder(const char *folder, gt_error *error)
{
    int descriptor = gt_folder_lock(folder, error);
    if (descriptor < 0)
        return NULL;
    close(descriptor);
    char *absolute = access(folder, W_OK) == 0 ? realpath(folder, NULL) : NULL;
    if (!absolute)
        gt_error_set(error, "%s: %s", folder, strerror(errno));
    return absolute;
}

gt_exit gt_run_capture(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    if (arguments->word_count < 2)
        return gt_refuse(session, "missing COMMAND; usage: tunectl capture DIR -- COMMAND...");
    char *folder = make_folder(arguments->words[0], &session->error);
    if (!folder)
        return GT_EXIT_BAD_INPUT;
    gt_recording recording;
    gt_exit status = GT_EXIT_BAD_INPUT;
    if (gt_record_command(folder, arguments->words + 1,
                          session->json ? STDERR_FILENO : STDOUT_FILENO, &recording,
                          &session->error)) {
        cJSON *result = summarise(arguments->words[0], recording.entries);
        if (session->json || recording.entries->child)
            gt_show(session, result, print_summary);
        status = judge(session, &recording, result);
        cJSON_Delete(result);
    }
    cJSON_Delete(recording.entries);
    free(folder);
    return status;
}
