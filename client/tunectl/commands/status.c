/* status, pause and resume. */
#include <math.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/requests.h"
#include "client/tunectl/view/table.h"
#include "client/tunectl/view/units.h"

enum { INDENT = 9 };

static void add_device_row(gt_table *table, const cJSON *device)
{
    if (gt_text_is(device, "kind", "gpu"))
        gt_table_cell(table, GT_PLAIN, "gpu %.0f", gt_figure(device, "index"));
    else
        gt_table_cell(table, GT_PLAIN, "%s", gt_json_text(device, "kind", ""));
    gt_table_cell(table, GT_PLAIN, "%s", gt_json_text(device, "name", ""));
    gt_table_cell(table, GT_PLAIN, "%s", gt_byte_size(gt_figure(device, "memory_bytes")).text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_byte_size(gt_figure(device, "free_bytes")).text);
    if (isfinite(gt_figure(device, "job")))
        gt_table_cell(table, GT_GOOD, "job %.0f", gt_figure(device, "job"));
    else if (gt_json_text(device, "fault", NULL))
        gt_table_cell(table, GT_WARN, "set aside");
    else if (gt_flag(device, "busy"))
        gt_table_cell(table, GT_WARN, "used by another process");
    else
        gt_table_cell(table, GT_PLAIN, "idle");
}

static void print_devices(const gt_screen *screen, const cJSON *devices)
{
    gt_table table = {.key_columns = 1};
    gt_table_column(&table, "device", GT_LEFT);
    gt_table_column(&table, "name", GT_LEFT);
    gt_table_column(&table, "memory", GT_RIGHT);
    gt_table_column(&table, "free", GT_RIGHT);
    gt_table_column(&table, "state", GT_LEFT);
    const cJSON *device = NULL;
    cJSON_ArrayForEach(device, devices)
    {
        add_device_row(&table, device);
    }
    gt_table_finish(&table, screen);
}

static void print_status(gt_session *session, const cJSON *status)
{
    const gt_screen *screen = &session->out;
    const cJSON *jobs = gt_json_get(status, "jobs");
    gt_write_entry(screen, INDENT, "Daemon", "gputuned %s, pid %.0f, up %s%s",
                   gt_json_text(status, "version", ""), gt_figure(status, "pid"),
                   gt_time_span(gt_figure(status, "uptime_s")).text,
                   session->local ? " (private to this command)" : "");
    if (!session->local)
        gt_write_entry(screen, INDENT, "Socket", "%s", gt_json_text(status, "socket", ""));
    gt_write_entry(screen, INDENT, "State", "%s", gt_json_text(status, "state_dir", ""));
    const cJSON *caller = gt_json_get(status, "caller");
    if (caller && !gt_flag(caller, "operator"))
        gt_write_entry(screen, INDENT, "You", "uid %.0f, not an operator",
                       gt_figure(caller, "uid"));
    gt_write_entry(screen, INDENT, "Jobs", "%.0f running, %.0f queued%s",
                   gt_figure(jobs, "running"), gt_figure(jobs, "queued"),
                   gt_flag(status, "paused") ? "; paused until 'tunectl resume'" : "");
    gt_write_entry(screen, INDENT, "Winners", "%.0f", gt_figure(status, "winners"));
    gt_newline(screen);
    print_devices(screen, gt_json_get(status, "devices"));
    const cJSON *requests = gt_json_get(status, "requests");
    cJSON *ops = NULL;
    if (cJSON_GetArraySize(requests) > 0)
        gt_call(session, "ops", NULL, &ops);
    gt_print_requests(screen, INDENT, requests, ops);
    cJSON_Delete(ops);

    const cJSON *problems = gt_json_get(status, "problems");
    if (cJSON_GetArraySize(problems) > 0)
        gt_newline(screen);
    const cJSON *problem = NULL;
    cJSON_ArrayForEach(problem, problems)
    {
        if (cJSON_IsString(problem))
            gt_write_entry(screen, INDENT, "Problem", "%s", problem->valuestring);
    }
}

gt_exit gt_run_status(gt_session *session)
{
    return gt_call_and_show(session, "status", NULL, print_status);
}

static void print_paused(gt_session *session, const cJSON *result)
{
    gt_write_wrapped(&session->out, GT_PLAIN, 0, "%s",
                     gt_flag(result, "paused")
                         ? "Paused: no job runs until 'tunectl resume'. Lookups go on."
                         : "Resumed: queued jobs run again.");
    if (session->local)
        gt_complain(&session->err, GT_WARN, "this has no effect: a --local daemon ends now");
}

gt_exit gt_run_pause(gt_session *session)
{
    return gt_call_and_show(session, "pause", NULL, print_paused);
}

gt_exit gt_run_resume(gt_session *session)
{
    return gt_call_and_show(session, "resume", NULL, print_paused);
}
