#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/shape_options.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/report/bench_csv.h"
#include "client/tunectl/view/units.h"

static bool is_stdout(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

/* Before the run, which may be long. Leaves the file as it is. */
static gt_exit check_output(gt_session *session, const char *path)
{
    if (is_stdout(path) && session->json)
        return gt_refuse(session,
                         "--csv and --json cannot share standard output; give --csv a file");
    if (!path || is_stdout(path))
        return GT_EXIT_DONE;
    bool existed = access(path, F_OK) == 0;
    FILE *file = fopen(path, "ae");
    if (!file)
        return gt_refuse(session, "cannot write %s: %s", path, strerror(errno));
    fclose(file);
    if (!existed)
        unlink(path);
    return GT_EXIT_DONE;
}

static bool save_csv(const char *path, const cJSON *job, gt_error *error)
{
    FILE *file = fopen(path, "we");
    if (file)
        gt_write_bench_csv(file, job);
    bool written = file && !ferror(file);
    return ((file && fclose(file) == 0) && written) ||
           gt_fail(error, "cannot write %s: %s; 'tunectl watch %.0f' shows the run", path,
                   strerror(errno), gt_figure(job, "id"));
}

static bool names_no_shape(const gt_shape_request *request)
{
    const cJSON *shapes = gt_json_get(request->params, "shapes");
    return cJSON_GetArraySize(shapes) == 1 && !shapes->child->child;
}

static gt_exit submit(gt_session *session, int64_t *id)
{
    const gt_arguments *arguments = session->arguments;
    gt_shape_request request;
    cJSON *result = NULL;
    gt_exit status = gt_shape_request_read(session, &request);
    bool all_winners = names_no_shape(&request);
    if (all_winners)
        cJSON_DeleteItemFromObjectCaseSensitive(request.params, "shapes");
    if (gt_given(arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(request.params, "share");
    if (gt_given(arguments, GT_OPT_TAG))
        cJSON_AddStringToObject(request.params, "tag", arguments->options[GT_OPT_TAG].text);
    if (gt_given(arguments, GT_OPT_BASELINE))
        cJSON_AddStringToObject(request.params, "baseline",
                                arguments->options[GT_OPT_BASELINE].text);
    if (status == GT_EXIT_DONE)
        status = all_winners ? gt_call(session, "bench", request.params, &result)
                             : gt_shape_request_send(session, "bench", &request, &result);
    for (const cJSON *entry = request.skipped->child; entry && status == GT_EXIT_DONE;
         entry = entry->next)
        gt_complain(&session->err, GT_WARN, "skipped: %s", gt_json_text(entry, "why", ""));
    gt_json_int(gt_json_get(result, "job"), id);
    cJSON_Delete(result);
    gt_shape_request_free(&request);
    return status;
}

/* Marks each shape or series in `list`, and counts those that are slower. An unknown change or
 * noise is NAN, and fails both comparisons. */
static int mark_regressions(const cJSON *list, double limit)
{
    int count = 0;
    for (cJSON *item = list ? list->child : NULL; item; item = item->next) {
        double change = gt_figure(item, "change");
        bool slower = change > limit && change > gt_figure(item, "noise");
        cJSON_AddBoolToObject(item, "regression", slower);
        count += slower;
    }
    return count;
}

static gt_exit judge(gt_session *session, cJSON *job)
{
    const gt_option_value *limit = &session->arguments->options[GT_OPT_FAIL_OVER];
    if (limit->count == 0)
        return GT_EXIT_DONE;
    int shapes = mark_regressions(gt_json_get(job, "results"), limit->fraction);
    int series = mark_regressions(gt_json_get(job, "series"), limit->fraction);
    if (shapes + series == 0)
        return GT_EXIT_DONE;
    gt_error_set(
        &session->error, "regression: %s and %s are slower by more than %g%% and the noise",
        gt_plural(shapes, "shape").text, gt_plural(series, "geomean").text, 100 * limit->fraction);
    return GT_EXIT_REGRESSION;
}

gt_exit gt_run_bench(gt_session *session)
{
    const char *csv = session->arguments->options[GT_OPT_CSV].text;
    int64_t id = 0;
    cJSON *job = NULL;
    gt_exit status = check_output(session, csv);
    if (status == GT_EXIT_DONE)
        status = submit(session, &id);
    if (status == GT_EXIT_DONE)
        status = gt_wait_for_job(session, id, &job);
    if (status != GT_EXIT_DONE)
        return status;
    status = judge(session, job);
    if (is_stdout(csv))
        gt_write_bench_csv(stdout, job);
    else
        gt_show(session, job, gt_print_job);
    bool saved = !csv || is_stdout(csv) || save_csv(csv, job, &session->error);
    if (!saved || gt_job_status(session, job) != GT_EXIT_DONE)
        status = GT_EXIT_FAILED;
    cJSON_Delete(job);
    return status;
}
