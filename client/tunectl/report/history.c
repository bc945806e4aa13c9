/* How the time of what is served has moved from run to run. Each regime is a series of its own. */
#include "client/tunectl/report/sections.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/report/plot.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* Changes are fractions of each point's first time in the series. */
typedef struct {
    int count;
    const cJSON *runs[GT_MAX_RUNS];
    double positions[GT_MAX_RUNS];
    double changes[GT_MAX_POINTS][GT_MAX_RUNS]; /* NAN where a run left the point out */
    double geomean[GT_MAX_RUNS];
    double first_us[GT_MAX_POINTS], latest_us[GT_MAX_POINTS]; /* 0 until it is timed */
    int point_count;                                          /* of those that are */
} series;

static void add_run(series *all, const cJSON *run)
{
    int index = all->count++;
    all->runs[index] = run;
    all->positions[index] = index;
    for (int point = 0; point < GT_MAX_POINTS; point++)
        all->changes[point][index] = NAN;
    for (const cJSON *pair = gt_first_of(run, "times"); pair; pair = pair->next) {
        double place = cJSON_GetNumberValue(cJSON_GetArrayItem(pair, 0));
        double time_us = cJSON_GetNumberValue(cJSON_GetArrayItem(pair, 1));
        if (!(place >= 0 && place < GT_MAX_POINTS && time_us > 0))
            continue;
        int point = (int)place;
        if (all->first_us[point] == 0) {
            all->first_us[point] = time_us;
            all->point_count++;
        }
        all->latest_us[point] = time_us;
        all->changes[point][index] = time_us / all->first_us[point] - 1;
    }
    /* A point that the run left out counts as it was, or the line would jump with the set. */
    for (int point = 0; point < GT_MAX_POINTS; point++)
        if (all->first_us[point] > 0)
            all->geomean[index] += log(all->latest_us[point] / all->first_us[point]);
}

static void read_series(const cJSON *family, const char *regime, series *all)
{
    for (const cJSON *run = gt_first_of(family, "history"); run; run = run->next)
        if (gt_text_is(run, "regime", regime) && all->count < GT_MAX_RUNS)
            add_run(all, run);
    for (int i = 0; i < all->count; i++)
        all->geomean[i] = expm1(all->geomean[i] / fmax(all->point_count, 1));
}

static gt_phrase signed_percent(double fraction)
{
    gt_phrase words = {"0%"};
    if (fabs(fraction) >= 0.0005)
        snprintf(words.text, sizeof words.text, "%+.4g%%", round(1000 * fraction) / 10);
    return words;
}

static bool changed(const series *all, int run, const char *member)
{
    return run > 0 &&
           !gt_text_is(all->runs[run - 1], member, gt_json_text(all->runs[run], member, ""));
}

/* NULL if the run ran on the same as the one before. */
static const char *change_style(const series *all, int run)
{
    return changed(all, run, "toolchain") ? "toolchain"
           : changed(all, run, "kernel")  ? "kernel"
                                          : NULL;
}

static void draw_run(gt_plot *plot, const series *all, int index)
{
    const cJSON *run = all->runs[index];
    bool bench = gt_text_is(run, "kind", "bench");
    char *tooltip = gt_format("%s, job %.0f: %s", gt_minute(run, "at").text, gt_figure(run, "job"),
                              signed_percent(all->geomean[index]).text);
    if (!bench)
        gt_extend(&tooltip, ", ", "%.0f replaced", gt_figure(run, "replaced"));
    if (gt_json_text(run, "tag", NULL))
        gt_extend(&tooltip, ", ", "tag %s", gt_json_text(run, "tag", ""));
    gt_plot_dot(plot, bench ? "winner hollow" : "winner", index, all->geomean[index], tooltip);
    gt_plot_label(plot, index, gt_minute(run, "at").text);
    free(tooltip);
}

static void draw(FILE *page, const series *all)
{
    gt_plot plot = {.page = page, .width = 1100, .height = 240, .y = gt_scale_new(false)};
    plot.x = (gt_scale){.high = all->count - 1};
    gt_scale_widen(&plot.y, -0.02);
    gt_scale_widen(&plot.y, 0.02);
    for (int point = 0; point < GT_MAX_POINTS; point++)
        for (int run = 0; run < all->count; run++)
            gt_scale_widen(&plot.y, all->changes[point][run]);
    gt_plot_begin(&plot, "History", signed_percent);
    for (int run = 0, number = 0; run < all->count; run++)
        if (change_style(all, run))
            gt_plot_rule(&plot, change_style(all, run), run - 0.5, ++number);
    for (int point = 0; point < GT_MAX_POINTS; point++)
        if (all->first_us[point] > 0)
            gt_plot_line(&plot, "shape", all->positions, all->changes[point], all->count);
    gt_plot_line(&plot, "winner", all->positions, all->geomean, all->count);
    for (int run = 0; run < all->count; run++)
        draw_run(&plot, all, run);
    gt_plot_end(&plot, "runs, UTC");
}

static void list_changes(FILE *page, const series *all)
{
    static const char *const members[] = {"toolchain", "kernel"};
    gt_html(page, "<ol class=\"changes\">");
    for (int run = 0; run < all->count; run++) {
        if (!change_style(all, run))
            continue;
        gt_html(page, "<li class=\"%s\">%s", change_style(all, run),
                gt_minute(all->runs[run], "at").text);
        for (size_t i = 0; i < GT_COUNT(members); i++)
            if (changed(all, run, members[i]))
                gt_html(page, ", %s <code>%s</code> → <code>%s</code>", members[i],
                        gt_json_text(all->runs[run - 1], members[i], ""),
                        gt_json_text(all->runs[run], members[i], ""));
        gt_html(page, ": time %s",
                signed_percent((1 + all->geomean[run]) / (1 + all->geomean[run - 1]) - 1).text);
    }
    gt_html(page, "</ol>");
}

static void write_series(FILE *page, const series *all, const char *regime)
{
    if (all->count > 1) {
        gt_html(page,
                "<figure class=\"wide\"><figcaption><b>History, %s</b><span>change in time; lower "
                "is faster</span><span class=\"key winner\">geomean (● tune, ○ bench)</span>"
                "<span class=\"key shape\">each shape</span></figcaption><div class=\"scroll\">",
                regime);
        draw(page, all);
        gt_html(page, "</div>");
        list_changes(page, all);
        gt_html(page, "</figure>");
    }
    const cJSON *last = all->runs[all->count - 1];
    gt_html(page,
            "<p class=\"note\">%s %s run: %s UTC, toolchain <code>%s</code>, kernel "
            "<code>%s</code>.</p>\n",
            all->count > 1 ? "Latest" : "Only", regime, gt_minute(last, "at").text,
            gt_json_text(last, "toolchain", ""), gt_json_text(last, "kernel", ""));
}

void gt_write_history(FILE *page, const cJSON *family)
{
    static const char *const regimes[] = {"rested", "sustained"};
    for (size_t i = 0; i < GT_COUNT(regimes); i++) {
        series *all = gt_must(calloc(1, sizeof *all));
        read_series(family, regimes[i], all);
        if (all->count > 0)
            write_series(page, all, regimes[i]);
        free(all);
    }
}
