#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/regressions.h"
#include "client/tunectl/commands/shape_options.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/report/bench_csv.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

/* A suspect is timed again until it is cleared, up to so many times. */
enum { RETIMINGS = 4 };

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

static bool save_csv(const char *path, const cJSON *jobs, gt_error *error)
{
    FILE *file = fopen(path, "we");
    if (file)
        gt_write_bench_csv(file, jobs);
    bool written = file && !ferror(file);
    return ((file && fclose(file) == 0) && written) ||
           gt_fail(error, "cannot write %s: %s; 'tunectl watch %.0f' shows the run", path,
                   strerror(errno), gt_figure(jobs->child, "id"));
}

static bool names_no_shape(const gt_shape_request *request)
{
    const cJSON *shapes = gt_json_get(request->params, "shapes");
    return cJSON_GetArraySize(shapes) == 1 && !shapes->child->child;
}

static void add_text_option(cJSON *params, const char *name, const gt_option_value *option)
{
    if (option->count > 0)
        cJSON_AddStringToObject(params, name, option->text);
}

static void add_options(const gt_arguments *arguments, bool retiming, cJSON *params)
{
    if (gt_given(arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(params, "share");
    if (retiming) {
        cJSON_AddStringToObject(params, "tag",
                                "retiming"); /* which the daemon leaves out of drift */
    } else {
        add_text_option(params, "tag", &arguments->options[GT_OPT_TAG]);
        add_text_option(params, "baseline", &arguments->options[GT_OPT_BASELINE]);
    }
}

static cJSON *params_for(const gt_arguments *arguments, const char *op)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(params, "op", op);
    add_text_option(params, "target", &arguments->options[GT_OPT_TARGET]);
    return params;
}

static gt_exit submit_named(gt_session *session, cJSON **queued)
{
    gt_shape_request request;
    gt_exit status = gt_shape_request_read(session, &request);
    bool all_winners = names_no_shape(&request);
    if (all_winners)
        cJSON_DeleteItemFromObjectCaseSensitive(request.params, "shapes");
    add_options(session->arguments, false, request.params);
    if (status == GT_EXIT_DONE)
        status = all_winners ? gt_call(session, "bench", request.params, queued)
                             : gt_shape_request_send(session, "bench", &request, queued);
    for (const cJSON *entry = request.skipped->child; entry && status == GT_EXIT_DONE;
         entry = entry->next)
        gt_complain(&session->err, GT_WARN, "skipped: %s", gt_json_text(entry, "why", ""));
    gt_shape_request_free(&request);
    return status;
}

/* Deletes `queued`. */
static gt_exit await(gt_session *session, cJSON *queued, cJSON **job)
{
    int64_t id = 0;
    gt_json_int(gt_json_get(queued, "job"), &id);
    cJSON_Delete(queued);
    return gt_wait_for_job(session, id, job);
}

/* Takes `shapes`. */
static gt_exit time_again(gt_session *session, cJSON *job, cJSON *shapes)
{
    cJSON *params = params_for(session->arguments, gt_json_text(job, "op", ""));
    add_options(session->arguments, true, params);
    cJSON_AddItemToObject(params, "shapes", shapes);
    cJSON *queued = NULL;
    cJSON *again = NULL;
    gt_exit status = gt_call(session, "bench", params, &queued);
    if (status == GT_EXIT_DONE)
        status = await(session, queued, &again);
    gt_regressions_add_timings(job, again);
    cJSON_Delete(again);
    cJSON_Delete(params);
    return status;
}

/* Adds the finished job to `jobs`, with its regressions marked. Deletes `queued`. */
static gt_exit follow(gt_session *session, cJSON *queued, cJSON *jobs)
{
    const gt_option_value *limit = &session->arguments->options[GT_OPT_FAIL_OVER];
    cJSON *job = NULL;
    gt_exit status = await(session, queued, &job);
    cJSON_AddItemToArray(jobs, job);
    for (int round = 0; status == GT_EXIT_DONE && limit->count > 0; round++) {
        cJSON *suspects = gt_regressions_mark(job, limit->fraction);
        if (!suspects->child || round == RETIMINGS) {
            cJSON_Delete(suspects);
            break;
        }
        status = time_again(session, job, suspects);
    }
    return status;
}

static gt_exit run_named(gt_session *session, cJSON *jobs)
{
    cJSON *queued = NULL;
    gt_exit status = submit_named(session, &queued);
    return status == GT_EXIT_DONE ? follow(session, queued, jobs) : status;
}

/* An op that cannot be timed matters only if this node has measured it. */
static gt_exit note_refusal(gt_session *session, const char *op, int *refused)
{
    gt_error cause = session->error;
    cJSON *params = params_for(session->arguments, op);
    cJSON *winners = NULL;
    gt_exit status = gt_call(session, "list", params, &winners);
    const cJSON *winner = winners ? winners->child : NULL;
    while (winner && gt_text_is(winner, "origin", "imported"))
        winner = winner->next;
    if (winner) {
        gt_complain(&session->err, GT_WARN, "%s was not timed: %s", op, cause.message);
        ++*refused;
    }
    cJSON_Delete(winners);
    cJSON_Delete(params);
    return status == GT_EXIT_BAD_INPUT ? GT_EXIT_DONE : status; /* it has never been loaded */
}

static gt_exit run_every_op(gt_session *session, cJSON *jobs, int *refused)
{
    const gt_arguments *arguments = session->arguments;
    if (gt_given(arguments, GT_OPT_SHAPES) || gt_given(arguments, GT_OPT_MODEL) ||
        gt_given(arguments, GT_OPT_TP) || gt_given(arguments, GT_OPT_EP))
        return gt_refuse(session, "shapes belong to an op, so name one");
    cJSON *ops = NULL;
    gt_exit status = gt_call(session, "ops", NULL, &ops);
    for (const cJSON *op = ops ? ops->child : NULL; op && status == GT_EXIT_DONE; op = op->next) {
        const char *name = gt_json_text(op, "name", "");
        cJSON *params = params_for(arguments, name);
        add_options(arguments, false, params);
        cJSON *queued = NULL;
        status = gt_call(session, "bench", params, &queued);
        cJSON_Delete(params);
        if (status == GT_EXIT_DONE)
            status = follow(session, queued, jobs);
        else if (status == GT_EXIT_NO_WINNER)
            status = GT_EXIT_DONE;
        else
            status = note_refusal(session, name, refused);
    }
    cJSON_Delete(ops);
    if (status != GT_EXIT_DONE || jobs->child)
        return status;
    gt_error_set(&session->error, *refused
                                      ? "no op could be timed"
                                      : "no op has winners to time here; tunectl tune finds some");
    return *refused ? GT_EXIT_FAILED : GT_EXIT_NO_WINNER;
}

static void print_jobs(gt_session *session, const cJSON *result)
{
    for (const cJSON *job = gt_first_of(result, "jobs"); job; job = job->next) {
        gt_print_job(session, job);
        if (job->next)
            gt_newline(&session->out);
    }
}

static gt_exit judge(gt_session *session, const cJSON *jobs, int refused)
{
    int shapes = 0;
    int series = 0;
    for (const cJSON *job = jobs->child; job; job = job->next) {
        if (gt_exit_for_job(session, job) != GT_EXIT_DONE)
            return GT_EXIT_FAILED;
        shapes += gt_regressions_count(job, "results");
        series += gt_regressions_count(job, "series");
    }
    if (refused > 0) {
        gt_error_set(&session->error, "%s could not be timed", gt_plural(refused, "op").text);
        return GT_EXIT_FAILED;
    }
    if (shapes + series == 0)
        return GT_EXIT_DONE;
    gt_error_set(&session->error,
                 "regression: %s and %s are slower by more than %g%% and the noise, in %d timings",
                 gt_plural(shapes, "shape").text, gt_plural(series, "geomean").text,
                 100 * session->arguments->options[GT_OPT_FAIL_OVER].fraction, RETIMINGS + 1);
    return GT_EXIT_REGRESSION;
}

static gt_exit present(gt_session *session, const cJSON *result, int refused)
{
    const char *csv = session->arguments->options[GT_OPT_CSV].text;
    const cJSON *jobs = gt_json_get(result, "jobs");
    if (is_stdout(csv))
        gt_write_bench_csv(stdout, jobs);
    else if (session->arguments->word_count > 0)
        gt_show(session, jobs->child, gt_print_job);
    else
        gt_show(session, result, print_jobs);
    if (csv && !is_stdout(csv) && !save_csv(csv, jobs, &session->error))
        return GT_EXIT_FAILED;
    return judge(session, jobs, refused);
}

gt_exit gt_run_bench(gt_session *session)
{
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON *jobs = gt_must(cJSON_AddArrayToObject(result, "jobs"));
    int refused = 0;
    gt_exit status = check_output(session, session->arguments->options[GT_OPT_CSV].text);
    if (status == GT_EXIT_DONE)
        status = session->arguments->word_count > 0 ? run_named(session, jobs)
                                                    : run_every_op(session, jobs, &refused);
    if (status == GT_EXIT_DONE)
        status = present(session, result, refused);
    cJSON_Delete(result);
    return status;
}
