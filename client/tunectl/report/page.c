#include "client/tunectl/report/page.h"

#include <math.h>

#include "client/tunectl/report/sections.h"
#include "client/tunectl/view/units.h"
#include "schema/util/embedded.h"

extern const gt_embedded_file gt_report_style[];

/* Geometric means over points. Start from {0}. */
typedef struct {
    double log_gain, log_share;
    int gains, shares;
    int stale, withheld;
} summary;

static void summarise(summary *sum, const cJSON *family)
{
    for (const cJSON *point = gt_first_of(family, "points"); point; point = point->next) {
        if (gt_flag(point, "withheld")) {
            sum->withheld++;
            continue;
        }
        double gain = log(gt_figure(point, "default_us") / gt_figure(point, "time_us"));
        double share = log(gt_figure(point, "floor_us") / gt_figure(point, "time_us"));
        sum->log_gain += isfinite(gain) ? gain : 0;
        sum->gains += isfinite(gain) != 0;
        sum->log_share += isfinite(share) ? share : 0;
        sum->shares += isfinite(share) != 0;
        sum->stale += gt_flag(point, "stale");
    }
}

static gt_phrase mean_gain(const summary *sum)
{
    return sum->gains ? gt_gain(exp(sum->log_gain / sum->gains), 1) : (gt_phrase){"–"};
}

static gt_phrase mean_share(const summary *sum)
{
    return sum->shares ? gt_percent(exp(sum->log_share / sum->shares)) : (gt_phrase){"–"};
}

static void write_head(FILE *page, const cJSON *report)
{
    gt_html(page, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<title>gputune report</title>\n<style>\n");
    fputs(gt_report_style[0].text, page);
    gt_html(page, "</style></head><body>\n<header><h1>gputune report</h1><p>%s ",
            gt_json_text(report, "op", "All ops"));
    gt_html_fields(page, gt_json_get(report, "shape"));
    gt_html(page, " on %s · %s UTC · gputune %s</p></header>\n",
            gt_json_text(report, "target", "all targets"), gt_minute(report, "at").text,
            gt_json_text(report, "version", ""));
}

static void write_tile(FILE *page, gt_phrase figure, const char *label)
{
    gt_html(page, "<div><b>%s</b>%s</div>", figure.text, label);
}

static void write_tiles(FILE *page, const cJSON *report)
{
    const cJSON *totals = gt_json_get(report, "totals");
    summary sum = {0};
    for (const cJSON *family = gt_first_of(report, "families"); family; family = family->next)
        summarise(&sum, family);
    gt_html(page, "<div class=\"tiles\">");
    write_tile(page, mean_gain(&sum), "geomean gain over default");
    write_tile(page, mean_share(&sum), "of the hardware's limit");
    write_tile(page, gt_grouped(gt_figure(totals, "winners")), "winners served");
    write_tile(page, gt_grouped(gt_figure(totals, "duels")), "duels");
    write_tile(page, gt_grouped(gt_figure(totals, "trials")), "trials");
    gt_html(page, "</div>\n");
}

static void write_overview_row(FILE *page, const cJSON *family, int number)
{
    summary sum = {0};
    summarise(&sum, family);
    gt_html(page, "<tr><td><a href=\"#family-%d\">%s</a><td>", number,
            gt_json_text(family, "op", ""));
    gt_html_fields(page, gt_json_get(family, "axes"));
    if (sum.stale)
        gt_html(page, " <mark>%d stale</mark>", sum.stale);
    if (sum.withheld)
        gt_html(page, " <mark>%d withheld</mark>", sum.withheld);
    gt_html(page,
            "<td>%s<td class=\"n\">%s<td class=\"n\">%s<td class=\"n\">%s<td class=\"when\">%s\n",
            gt_json_text(family, "target", ""), gt_grouped(gt_figure(family, "shapes_total")).text,
            mean_gain(&sum).text, mean_share(&sum).text, gt_minute(family, "at").text);
}

static void write_overview(FILE *page, const cJSON *report)
{
    const cJSON *family = gt_first_of(report, "families");
    if (!family && gt_first_of(report, "comparisons"))
        return;
    if (!family) {
        gt_html(page, "<section><p>Nothing has been measured here yet. <code>tunectl tune</code> "
                      "and <code>tunectl bench</code> fill this page.</p></section>\n");
        return;
    }
    gt_html(page, "<section><div class=\"scroll\"><table><tr><th>op<th>axes<th>target"
                  "<th class=\"n\">shapes<th class=\"n\">gain<th class=\"n\">of limit"
                  "<th>last measured\n");
    int shown = 0;
    for (; family; family = family->next)
        write_overview_row(page, family, ++shown);
    gt_html(page, "</table></div>");
    if (gt_figure(report, "families_total") > shown)
        gt_html(page,
                "<p class=\"note\">These are the %d most recently measured of %s. Choose others "
                "with <code>tunectl report OP AXIS=V...</code></p>",
                shown, gt_grouped(gt_figure(report, "families_total")).text);
    gt_html(page, "</section>\n");
}

static void write_family(FILE *page, const cJSON *family, int number)
{
    int shown = cJSON_GetArraySize(gt_json_get(family, "points"));
    gt_html(page, "<section id=\"family-%d\"><h2>%s <span>", number,
            gt_json_text(family, "op", ""));
    gt_html_fields(page, gt_json_get(family, "axes"));
    gt_html(page, "</span> <small>%s</small></h2>\n", gt_json_text(family, "target", ""));
    if (gt_figure(family, "shapes_total") > shown)
        gt_html(page, "<p class=\"note\">Showing %d of %s shapes, evenly spread.</p>", shown,
                gt_grouped(gt_figure(family, "shapes_total")).text);
    gt_write_time_charts(page, family);
    gt_write_history(page, family);
    gt_write_winner_table(page, family);
    gt_write_effects(page, family, number == 1);
    gt_html(page, "</section>\n");
}

void gt_write_report_page(FILE *page, const cJSON *report)
{
    write_head(page, report);
    write_tiles(page, report);
    gt_write_comparisons(page, report);
    write_overview(page, report);
    int number = 0;
    for (const cJSON *family = gt_first_of(report, "families"); family; family = family->next)
        write_family(page, family, ++number);
    gt_write_failures(page, report);
    gt_html(page, "</body></html>\n");
}
