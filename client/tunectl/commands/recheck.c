/* recheck and regime. */
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/units.h"

static void print_queued(gt_session *session, const cJSON *result)
{
    const cJSON *jobs = gt_json_get(result, "jobs");
    const cJSON *job = NULL;
    cJSON_ArrayForEach(job, jobs)
    {
        gt_write_wrapped(&session->out, GT_PLAIN, 0,
                         "Job %.0f re-checks %s of %s. Follow it with 'tunectl watch %.0f'.",
                         gt_figure(job, "job"), gt_plural(gt_figure(job, "shapes"), "winner").text,
                         gt_json_text(job, "op", ""), gt_figure(job, "job"));
    }
}

static void print_reports(gt_session *session, const cJSON *result)
{
    const cJSON *jobs = gt_json_get(result, "jobs");
    const cJSON *job = NULL;
    cJSON_ArrayForEach(job, jobs)
    {
        gt_print_job(session, job);
        if (job->next)
            gt_newline(&session->out);
    }
}

static void print_nothing_to_do(gt_session *session, const cJSON *result)
{
    (void)result;
    gt_write_wrapped(&session->out, GT_PLAIN, 0,
                     "No measured winner can be re-checked on this node.");
}

/* Replaces each of `jobs` by the job as it ended, and prints them all. */
static gt_exit follow(gt_session *session, cJSON *result)
{
    cJSON *jobs = cJSON_GetObjectItemCaseSensitive(result, "jobs");
    gt_exit worst = GT_EXIT_DONE;
    for (cJSON *queued = jobs->child, *job; queued; queued = job->next) {
        gt_exit status = gt_wait_for_job(session, (int64_t)gt_json_number(queued, "job", 0), &job);
        if (status != GT_EXIT_DONE)
            return status;
        cJSON_ReplaceItemViaPointer(jobs, queued, job);
        if (gt_exit_for_job(session, job) != GT_EXIT_DONE)
            worst = GT_EXIT_FAILED;
    }
    gt_show(session, result, print_reports);
    return worst;
}

gt_exit gt_run_recheck(gt_session *session)
{
    cJSON *params = gt_op_params(session->arguments);
    if (gt_given(session->arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(params, "share");
    cJSON *result = NULL;
    gt_exit status = gt_call(session, "recheck", params, &result);
    cJSON_Delete(params);
    if (status != GT_EXIT_DONE)
        return status;
    if (gt_figure(result, "skipped") > 0)
        gt_complain(&session->err, GT_WARN,
                    "skipping %s that this node cannot run; see 'tunectl ops'",
                    gt_plural(gt_figure(result, "skipped"), "winner").text);
    if (cJSON_GetArraySize(gt_json_get(result, "jobs")) == 0)
        gt_show(session, result, print_nothing_to_do);
    else if (session->local || gt_given(session->arguments, GT_OPT_WAIT))
        status = follow(session, result);
    else
        gt_show(session, result, print_queued);
    cJSON_Delete(result);
    return status;
}

static void print_regime(gt_session *session, const cJSON *result)
{
    gt_write_wrapped(&session->out, GT_PLAIN, 0, "%s is timed in the %s regime.",
                     gt_json_text(result, "op", ""), gt_json_text(result, "regime", ""));
    print_queued(session, result);
}

gt_exit gt_run_regime(gt_session *session)
{
    cJSON *params = gt_op_params(session->arguments);
    if (session->arguments->word_count > 1)
        cJSON_AddStringToObject(params, "regime", session->arguments->words[1]);
    return gt_call_and_show(session, "regime", params, print_regime);
}
