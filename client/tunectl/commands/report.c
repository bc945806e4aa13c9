/* report and metrics: documents for standard output or for a file. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/report/page.h"
#include "client/tunectl/report/prometheus.h"
#include "client/tunectl/tables/folder.h"
#include "schema/util/memory.h"

typedef void document_writer(gt_session *session, FILE *file, const cJSON *result);

static void drop_hidden_axes(cJSON *rows, const char *member, const cJSON *ops)
{
    cJSON *row = NULL;
    cJSON_ArrayForEach(row, rows)
        gt_drop_hidden(cJSON_GetObjectItem(row, member), gt_axes_of(ops, row));
}

/* The page is for people, and the JSON keeps every axis. */
static void write_page(gt_session *session, FILE *file, const cJSON *report)
{
    cJSON *shown = gt_json_copy(report);
    cJSON *ops = NULL;
    gt_call(session, "ops", NULL, &ops);
    drop_hidden_axes(cJSON_GetObjectItem(shown, "families"), "axes", ops);
    drop_hidden_axes(cJSON_GetObjectItem(shown, "failures"), "shape", ops);
    gt_write_report_page(file, shown);
    cJSON_Delete(ops);
    cJSON_Delete(shown);
}

static void write_metrics(gt_session *session, FILE *file, const cJSON *metrics)
{
    (void)session;
    gt_write_prometheus(file, metrics);
}

/* NULL for standard output. */
static const char *output_path(const gt_session *session)
{
    const char *path = session->arguments->options[GT_OPT_OUTPUT].text;
    return path && strcmp(path, "-") != 0 ? path : NULL;
}

/* A link or a device is written through, since a rename would put a file in its place. */
static bool save(const char *path, const char *text, gt_error *error)
{
    struct stat found;
    if (lstat(path, &found) != 0 || S_ISREG(found.st_mode))
        return gt_replace_file(path, text, error);
    FILE *file = fopen(path, "we");
    bool written = file && fputs(text, file) >= 0;
    return (file && fclose(file) == 0 && written) ||
           gt_fail(error, "%s: %s", path, strerror(errno));
}

static gt_exit deliver(gt_session *session, const cJSON *result, document_writer *write)
{
    const char *path = output_path(session);
    if (path) {
        char *text = NULL;
        size_t size;
        FILE *draft = gt_must(open_memstream(&text, &size));
        write(session, draft, result);
        fclose(draft);
        bool saved = save(path, gt_must(text), &session->error);
        free(text);
        if (!saved) {
            gt_error_set(&session->error, "cannot write %s", session->error.message);
            return GT_EXIT_FAILED;
        }
    }
    if (session->json)
        gt_show(session, result, NULL);
    else if (!path)
        write(session, stdout, result);
    return GT_EXIT_DONE;
}

static gt_exit call_and_deliver(gt_session *session, const char *method, cJSON *params,
                                document_writer *write)
{
    cJSON *result = NULL;
    gt_exit status = gt_call(session, method, params, &result);
    if (status == GT_EXIT_DONE)
        status = deliver(session, result, write);
    cJSON_Delete(result);
    cJSON_Delete(params);
    return status;
}

gt_exit gt_run_report(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    const char *first = arguments->word_count > 0 ? arguments->words[0] : "";
    if (strchr(first, '='))
        return gt_refuse(session, "axes need an op before them: tunectl report OP AXIS=V...");
    if (strpbrk(first, "./"))
        return gt_refuse(session, "'%.200s' is no op; to write a file, put --output before it",
                         first);
    if (!session->json && !gt_given(arguments, GT_OPT_OUTPUT) && isatty(STDOUT_FILENO))
        return gt_refuse(session, "the report is an HTML page; give --output report.html, or "
                                  "redirect it");
    int op_words = arguments->word_count > 0;
    cJSON *axes = gt_axes_parse(arguments->words + op_words, arguments->word_count - op_words,
                                false, &session->error);
    if (!axes)
        return GT_EXIT_BAD_INPUT;
    cJSON *params = gt_op_params(arguments);
    cJSON_AddItemToObject(params, "shape", axes);
    return call_and_deliver(session, "report", params, write_page);
}

gt_exit gt_run_metrics(gt_session *session)
{
    return call_and_deliver(session, "metrics", NULL, write_metrics);
}
