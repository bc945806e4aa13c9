/* Candidates that were set aside, by cause, and jobs that failed. */
#include "client/tunectl/report/sections.h"

#include <math.h>

#include "client/tunectl/view/units.h"
#include "schema/failure.h"

static const char *const MEANINGS[] = {
    [GT_WHY_INVALID] = "refused before compiling", [GT_WHY_COMPILE] = "did not compile",
    [GT_WHY_WRONG] = "gave a wrong result",        [GT_WHY_MEMORY] = "ran out of memory",
    [GT_WHY_ERROR] = "reported another error",     [GT_WHY_CRASH] = "killed the runner",
    [GT_WHY_TIMEOUT] = "did not end in time",
};

static void write_cause(FILE *page, const cJSON *cause)
{
    const char *why = gt_json_text(cause, "why", "");
    double share = gt_figure(cause, "count") / gt_figure(cause, "trials");
    gt_html(page,
            "<tr><td><b>%s</b><br><small>%s</small><td><b>%s</b><br><small>%s</small>"
            "<td class=\"n\">%s<td class=\"share\"><i style=\"width:%.0fpx\"></i>%s"
            "<td><small>%s",
            gt_json_text(cause, "op", ""), gt_json_text(cause, "target", ""), why,
            MEANINGS[gt_why_parse(why)], gt_grouped(gt_figure(cause, "count")).text,
            fmax(100 * share, 1), gt_percent(share).text, gt_minute(cause, "at").text);
    if (cJSON_IsObject(gt_json_get(cause, "config"))) {
        gt_html(page, " at ");
        gt_html_fields(page, gt_json_get(cause, "shape"));
        gt_html(page, " with ");
        gt_html_fields(page, gt_json_get(cause, "config"));
    }
    gt_html(page, "</small><pre>%s</pre>\n", gt_json_text(cause, "message", ""));
}

static void write_failed_jobs(FILE *page, const cJSON *job)
{
    gt_html(page, "<h3>Latest failed jobs</h3><div class=\"scroll\"><table>"
                  "<tr><th class=\"n\">job<th>op<th>ended<th>error\n");
    for (; job; job = job->next)
        gt_html(page, "<tr><td class=\"n\">%.0f<td>%s<td class=\"when\">%s<td><pre>%s</pre>\n",
                gt_figure(job, "job"), gt_json_text(job, "op", ""), gt_minute(job, "at").text,
                gt_json_text(job, "message", ""));
    gt_html(page, "</table></div>");
}

void gt_write_failures(FILE *page, const cJSON *report)
{
    const cJSON *cause = gt_first_of(report, "failures");
    gt_html(page, "<section id=\"failures\"><h2>Failures by cause</h2>");
    if (cause) {
        gt_html(page, "<div class=\"scroll\"><table><tr><th>op<th>cause<th class=\"n\">trials"
                      "<th>of the op's trials<th>latest\n");
        for (; cause; cause = cause->next)
            write_cause(page, cause);
        gt_html(page, "</table></div>");
    } else {
        gt_html(page, "<p class=\"note\">No trial has failed.</p>");
    }
    if (gt_first_of(report, "failed_jobs"))
        write_failed_jobs(page, gt_first_of(report, "failed_jobs"));
    gt_html(page, "</section>\n");
}
