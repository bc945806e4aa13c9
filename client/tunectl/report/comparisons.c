/* The results of `tunectl compare` over time. Those of one user and setup are a series. */
#include "client/tunectl/report/sections.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/report/plot.h"
#include "client/tunectl/view/compare_report.h"
#include "schema/util/memory.h"

enum { MAX_CHARTS = 16 };

typedef struct {
    int count;
    const cJSON *items[GT_MAX_RUNS];
} comparison_series;

static const cJSON *part_of(const cJSON *comparison, const char *name)
{
    return gt_json_get(gt_json_get(comparison, "result"), name);
}

static bool same_series(const cJSON *a, const cJSON *b)
{
    return gt_figure(a, "owner") == gt_figure(b, "owner") &&
           cJSON_Compare(part_of(a, "setup"), part_of(b, "setup"), true);
}

/* NULL if the comparison did not have that load. */
static const cJSON *rate_of(const cJSON *comparison, const char *name)
{
    const cJSON *load = NULL;
    cJSON_ArrayForEach(
        load, part_of(comparison,
                      "loads")) if (gt_text_is(load, "name",
                                               name)) return gt_json_get(load, "tokens_per_s");
    return NULL;
}

static gt_phrase rate_words(double rate)
{
    return gt_grouped(round(rate));
}

static void draw_side(gt_plot *plot, const comparison_series *all, const char *name,
                      const char *side, const char *style)
{
    double x[GT_MAX_RUNS] = {0};
    double y[GT_MAX_RUNS] = {0};
    for (int i = 0; i < all->count; i++) {
        x[i] = i;
        y[i] = gt_figure(rate_of(all->items[i], name), side);
    }
    gt_plot_line(plot, style, x, y, all->count);
    for (int i = 0; i < all->count; i++) {
        char *tooltip = gt_format("%s, %s: %s", gt_minute(all->items[i], "at").text, side,
                                  rate_words(y[i]).text);
        if (isfinite(y[i]))
            gt_plot_dot(plot, style, i, y[i], tooltip);
        free(tooltip);
    }
}

static void draw_load(FILE *page, const comparison_series *all, const char *name)
{
    gt_plot plot = {.page = page, .width = 1100, .height = 200, .y = gt_scale_new(false)};
    plot.x = (gt_scale){.high = all->count - 1};
    int known = 0;
    for (int i = 0; i < all->count; i++) {
        const cJSON *rate = rate_of(all->items[i], name);
        known += gt_figure(rate, "stock") > 0;
        gt_scale_widen(&plot.y, 0.98 * fmin(gt_figure(rate, "stock"), gt_figure(rate, "gputune")));
        gt_scale_widen(&plot.y, 1.02 * fmax(gt_figure(rate, "stock"), gt_figure(rate, "gputune")));
    }
    if (known < 2)
        return;
    gt_html(page,
            "<figure class=\"wide\"><figcaption><b>%s</b><span>tokens a second</span>"
            "<span class=\"key default\">stock</span><span class=\"key winner\">gputune</span>"
            "</figcaption><div class=\"scroll\">",
            name);
    gt_plot_begin(&plot, "Tokens a second", rate_words);
    draw_side(&plot, all, name, "stock", "default");
    draw_side(&plot, all, name, "gputune", "winner");
    for (int i = 0; i < all->count; i++)
        gt_plot_label(&plot, i, gt_minute(all->items[i], "at").text);
    gt_plot_end(&plot, "comparisons, UTC");
    gt_html(page, "</div></figure>\n");
}

static void write_gain(FILE *page, const cJSON *figure)
{
    gt_html(page, "<td class=\"n\">%s%s", gt_speedup_words(figure).text,
            gt_flag(figure, "within_noise") ? " (within noise)" : "");
}

static void write_rows(FILE *page, const cJSON *comparison)
{
    const cJSON *result = gt_json_get(comparison, "result");
    for (const cJSON *load = gt_first_of(result, "loads"); load; load = load->next) {
        const cJSON *rate = gt_json_get(load, "tokens_per_s");
        gt_html(
            page, "<tr><td class=\"when\">%s<td>%s<td>%s<td>%s<td class=\"n\">%s<td class=\"n\">%s",
            gt_minute(comparison, "at").text, gt_json_text(result, "engine_version", ""),
            gt_json_text(result, "version", ""), gt_json_text(load, "name", ""),
            rate_words(gt_figure(rate, "stock")).text, rate_words(gt_figure(rate, "gputune")).text);
        write_gain(page, rate);
        write_gain(page, gt_json_get(load, "first_token_s"));
        write_gain(page, gt_json_get(load, "per_token_s"));
        gt_html(page, "\n");
    }
}

static void write_series(FILE *page, const comparison_series *all)
{
    const cJSON *newest = all->items[all->count - 1];
    const cJSON *setup = part_of(newest, "setup");
    gt_html(page, "<section><h2>%s <span>%s %s</span> <small>%.0f × %s</small></h2>\n",
            gt_json_text(setup, "model", ""), gt_json_text(setup, "engine", ""),
            gt_json_text(setup, "flags", ""), gt_figure(setup, "gpus"),
            gt_json_text(setup, "target", ""));
    gt_html(page, "<p class=\"note\">Measured by uid %.0f, with %s weights%s.</p>",
            gt_figure(newest, "owner"), gt_flag(setup, "random_weights") ? "random" : "the model's",
            gt_flag(setup, "shared") ? ", on GPUs that other work may have used" : "");
    const cJSON *load = cJSON_GetArrayItem(part_of(newest, "loads"), 0);
    for (int charts = 0; load && charts < MAX_CHARTS; load = load->next, charts++)
        draw_load(page, all, gt_json_text(load, "name", ""));
    gt_html(page, "<div class=\"scroll\"><table><tr><th>when<th>engine<th>gputune<th>load"
                  "<th class=\"n\">stock tokens/s<th class=\"n\">with gputune<th class=\"n\">gain"
                  "<th class=\"n\">in time to first token<th class=\"n\">in time per token\n");
    for (int i = all->count - 1; i >= 0; i--)
        write_rows(page, all->items[i]);
    gt_html(page, "</table></div></section>\n");
}

void gt_write_comparisons(FILE *page, const cJSON *report)
{
    const cJSON *oldest = gt_first_of(report, "comparisons");
    for (const cJSON *head = oldest; head; head = head->next) {
        comparison_series all = {0};
        for (const cJSON *item = oldest; item && all.count < GT_MAX_RUNS; item = item->next)
            if (same_series(head, item))
                all.items[all.count++] = item;
        if (all.items[0] == head)
            write_series(page, &all);
    }
}
