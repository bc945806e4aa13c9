/* jobs, watch and cancel. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/cli/interrupt.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/bench_report.h"
#include "client/tunectl/view/job_report.h"
#include "client/tunectl/view/progress.h"
#include "client/tunectl/view/table.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { POLL_S = 1 };

static bool is_pending(const cJSON *job)
{
    return gt_text_is(job, "state", "queued") || gt_text_is(job, "state", "running");
}

static void add_detail_cell(gt_table *table, const cJSON *job)
{
    const char *waiting_for = gt_json_text(job, "waiting_for", NULL);
    const char *error = gt_json_text(job, "error", "");
    if (waiting_for)
        gt_table_cell(table, GT_PLAIN, "waiting for %s", waiting_for);
    else if (is_pending(job) && isfinite(gt_figure(job, "eta_s")))
        gt_table_cell(table, GT_PLAIN, "%s left", gt_time_span(gt_figure(job, "eta_s")).text);
    else
        gt_table_cell(table, GT_PLAIN, "%.*s", (int)strcspn(error, "\n"), error);
}

static void add_owner_cell(gt_table *table, const cJSON *job)
{
    if (isfinite(gt_figure(job, "owner")))
        gt_table_cell(table, GT_PLAIN, "%.0f", gt_figure(job, "owner"));
    else
        gt_table_cell(table, GT_PLAIN, "%s", "");
}

static void print_jobs(gt_session *session, const cJSON *jobs)
{
    if (cJSON_GetArraySize(jobs) == 0)
        gt_write_wrapped(&session->out, GT_PLAIN, 0, "No jobs yet; 'tunectl tune' starts one.");
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, "job", GT_RIGHT);
    gt_table_column(&table, "op", GT_LEFT);
    gt_table_column(&table, "mode", GT_LEFT);
    gt_table_column(&table, "state", GT_LEFT);
    gt_table_column(&table, "shapes", GT_RIGHT);
    gt_table_column(&table, "trials", GT_RIGHT);
    gt_table_column(&table, "ran", GT_RIGHT);
    gt_table_column(&table, "created", GT_RIGHT);
    gt_table_column(&table, "uid", GT_RIGHT);
    gt_table_column(&table, "detail", GT_PROSE);
    const cJSON *job = NULL;
    cJSON_ArrayForEach(job, jobs)
    {
        gt_table_cell(&table, GT_PLAIN, "%.0f", gt_figure(job, "id"));
        const char *mode = gt_json_text(job, "mode", "tune");
        gt_table_cell(&table, GT_PLAIN, "%s", gt_json_text(job, "op", ""));
        gt_table_cell(&table, GT_PLAIN, "%s", strcmp(mode, "tune") == 0 ? "" : mode);
        gt_table_cell(&table, gt_style_of_job(job), "%s", gt_json_text(job, "state", ""));
        gt_table_cell(&table, GT_PLAIN, "%.0f/%.0f", gt_figure(job, "shapes_done"),
                      gt_figure(job, "shapes_total"));
        gt_table_cell(&table, GT_PLAIN, "%.0f", gt_json_number(job, "trials", 0));
        gt_table_cell(&table, GT_PLAIN, "%s", gt_time_span(gt_figure(job, "elapsed_s")).text);
        gt_table_cell(&table, GT_PLAIN, "%s", gt_age(job, "created_at").text);
        add_owner_cell(&table, job);
        add_detail_cell(&table, job);
    }
    gt_table_finish(&table, &session->out);
}

gt_exit gt_run_jobs(gt_session *session)
{
    return gt_call_and_show(session, "jobs", NULL, print_jobs);
}

static void draw_progress(const gt_screen *screen, const cJSON *job)
{
    const char *waiting_for = gt_json_text(job, "waiting_for", NULL);
    char *label = gt_format("Job %.0f", gt_figure(job, "id"));
    char *detail = waiting_for
                       ? gt_format("waiting for %s", waiting_for)
                       : gt_format("%.0f/%.0f shapes, %s", gt_figure(job, "shapes_done"),
                                   gt_figure(job, "shapes_total"),
                                   gt_plural(gt_json_number(job, "trials", 0), "trial").text);
    gt_progress_draw(screen, &(gt_progress){.label = label,
                                            .fraction = gt_json_number(job, "progress", 0),
                                            .seconds_left = gt_figure(job, "eta_s"),
                                            .detail = detail});
    free(detail);
    free(label);
}

/* A log has no progress bar, so there a hold-up that lasts is said once. */
static void log_hold_up(const gt_screen *screen, const cJSON *job, const cJSON *previous,
                        gt_error *said)
{
    const char *reason = gt_json_text(job, "waiting_for", NULL);
    if (!reason || !gt_text_is(previous, "waiting_for", reason) ||
        strcmp(said->message, reason) == 0)
        return;
    gt_error_set(said, "%s", reason);
    gt_complain(screen, GT_WARN, "job %.0f is waiting for %s", gt_figure(job, "id"), reason);
}

static cJSON *job_params(int64_t id)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddItemToObject(params, "job", gt_must(gt_json_from_int(id)));
    return params;
}

static gt_exit await_job(gt_session *session, int64_t id, cJSON **job)
{
    gt_error said = {""};
    gt_exit status = GT_EXIT_DONE;
    do {
        cJSON *previous = *job;
        cJSON *params = job_params(id);
        if (previous) {
            cJSON_AddNumberToObject(params, "after", gt_json_number(previous, "revision", 0));
            cJSON_AddNumberToObject(params, "timeout", POLL_S);
        }
        status = gt_call(session, "watch", params, job);
        if (is_pending(*job) && session->err.terminal)
            draw_progress(&session->err, *job);
        else if (is_pending(*job))
            log_hold_up(&session->err, *job, previous, &said);
        cJSON_Delete(params);
        cJSON_Delete(previous);
    } while (is_pending(*job));
    gt_progress_erase(&session->err);
    return status;
}

static void set_interrupt_message(const gt_session *session, int64_t id)
{
    char *text = gt_format("Job %" PRId64, id);
    if (session->local)
        gt_extend(&text, " ", "stopped. Its results so far are kept; the same command resumes it.");
    else
        gt_extend(&text, " ", "goes on; 'tunectl cancel %" PRId64 "' stops it.", id);
    gt_interrupt_message(&session->err, text);
    free(text);
}

void gt_print_job(gt_session *session, const cJSON *job)
{
    cJSON *op = gt_peek_op(session, gt_json_text(job, "op", ""));
    if (gt_text_is(job, "mode", "bench"))
        gt_print_bench_report(&session->out, job, op);
    else
        gt_print_job_report(&session->out, job, op, gt_given(session->arguments, GT_OPT_VERBOSE));
    cJSON_Delete(op);
}

gt_exit gt_wait_for_job(gt_session *session, int64_t id, cJSON **job)
{
    *job = NULL;
    set_interrupt_message(session, id);
    gt_exit status = await_job(session, id, job);
    gt_interrupt_message(&session->err, NULL);
    return status;
}

gt_exit gt_exit_for_job(gt_session *session, const cJSON *job)
{
    if (gt_text_is(job, "state", "done"))
        return GT_EXIT_DONE;
    if (gt_text_is(job, "state", "cancelled"))
        gt_error_set(&session->error, "job %.0f was cancelled", gt_figure(job, "id"));
    else
        gt_error_set(&session->error, "job %.0f failed: %s", gt_figure(job, "id"),
                     gt_json_text(job, "error", "see its results"));
    return GT_EXIT_FAILED;
}

gt_exit gt_follow_job(gt_session *session, int64_t id)
{
    cJSON *job = NULL;
    gt_exit status = gt_wait_for_job(session, id, &job);
    if (status != GT_EXIT_DONE)
        return status;
    gt_show(session, job, gt_print_job);
    status = gt_exit_for_job(session, job);
    cJSON_Delete(job);
    return status;
}

static bool read_job_id(gt_session *session, int64_t *id)
{
    const char *word = session->arguments->words[0];
    return (gt_parse_int(word, id) && *id > 0) ||
           gt_fail(&session->error, "a job is a number from 'tunectl jobs', not '%.80s'", word);
}

gt_exit gt_run_watch(gt_session *session)
{
    int64_t id = 0;
    return read_job_id(session, &id) ? gt_follow_job(session, id) : GT_EXIT_BAD_INPUT;
}

static void print_cancelled(gt_session *session, const cJSON *job)
{
    if (is_pending(job) || gt_text_is(job, "state", "cancelled"))
        gt_write_wrapped(&session->out, GT_PLAIN, 0,
                         "Job %.0f is cancelled after %.0f of %s. Finished shapes keep their "
                         "results.",
                         gt_figure(job, "id"), gt_figure(job, "shapes_done"),
                         gt_plural(gt_figure(job, "shapes_total"), "shape").text);
    else
        gt_write_wrapped(&session->out, GT_PLAIN, 0, "Job %.0f had already ended (%s).",
                         gt_figure(job, "id"), gt_json_text(job, "state", ""));
}

gt_exit gt_run_cancel(gt_session *session)
{
    int64_t id = 0;
    if (!read_job_id(session, &id))
        return GT_EXIT_BAD_INPUT;
    return gt_call_and_show(session, "cancel", job_params(id), print_cancelled);
}
