/* A family's present times: default, winner and hardware floor against the bucket axis. */
#include "client/tunectl/report/sections.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/report/plot.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

enum { FLOOR, DEFAULT, WINNER, CURVES };
enum { FEW_POINTS = 8 };

static const char *const STYLES[CURVES] = {"floor", "default", "winner"};
static const char *const MEMBERS[CURVES] = {"floor_us", "default_us", "time_us"};

typedef struct {
    const char *axis;
    int count;
    double buckets[GT_MAX_POINTS];
    bool outdated[GT_MAX_POINTS];
    double values[CURVES][GT_MAX_POINTS];
    bool has[CURVES];
} curves;

static curves read_curves(const cJSON *family)
{
    curves read = {.axis = gt_json_text(family, "bucket_axis", "")};
    for (const cJSON *point = gt_first_of(family, "points"); point && read.count < GT_MAX_POINTS;
         point = point->next, read.count++) {
        read.buckets[read.count] = gt_figure(point, "bucket");
        read.outdated[read.count] = gt_flag(point, "stale") || gt_flag(point, "withheld");
        for (int curve = 0; curve < CURVES; curve++) {
            read.values[curve][read.count] = gt_figure(point, MEMBERS[curve]);
            read.has[curve] |= isfinite(read.values[curve][read.count]);
        }
    }
    return read;
}

static gt_phrase round_time(double microseconds)
{
    gt_phrase words;
    double unit = microseconds >= 1e6 ? 1e6 : microseconds >= 1e3 ? 1e3 : 1;
    const char *name = unit == 1e6 ? "s" : unit == 1e3 ? "ms" : "µs";
    snprintf(words.text, sizeof words.text, "%.4g %s", microseconds / unit, name);
    return words;
}

static gt_phrase whole_percent(double fraction)
{
    gt_phrase words;
    snprintf(words.text, sizeof words.text, "%.3g%%", 100 * fraction);
    return words;
}

static void draw_dots(const gt_plot *plot, const curves *data, int curve, gt_tick_words *words)
{
    for (int i = 0; i < data->count; i++) {
        double value = data->values[curve][i];
        char *tooltip = gt_format("%s at %s=%.0f: %s", STYLES[curve], data->axis, data->buckets[i],
                                  words(value).text);
        gt_plot_dot(plot, curve == WINNER && data->outdated[i] ? "winner hollow" : STYLES[curve],
                    data->buckets[i], value, tooltip);
        free(tooltip);
    }
}

static bool is_power_of_two(double value)
{
    int exponent;
    return frexp(value, &exponent) == 0.5;
}

/* Where there are powers of two, they alone make an evenly spaced axis. */
static void label_buckets(gt_plot *plot, const curves *data)
{
    int powers = 0;
    for (int i = 0; i < data->count; i++)
        powers += is_power_of_two(data->buckets[i]);
    bool crowded = data->count > FEW_POINTS && 2 * powers >= data->count;
    for (int i = 0; i < data->count; i++)
        if (!crowded || is_power_of_two(data->buckets[i]))
            gt_plot_label(plot, data->buckets[i], gt_short_count(data->buckets[i]).text);
}

static void draw(FILE *page, const curves *data, const char *title, gt_scale y,
                 gt_tick_words *words)
{
    gt_plot plot = {.page = page, .width = 540, .height = 310, .y = y};
    plot.x = gt_scale_new(data->buckets[0] > 0);
    for (int i = 0; i < data->count; i++) {
        gt_scale_widen(&plot.x, data->buckets[i]);
        for (int curve = 0; curve < CURVES; curve++)
            gt_scale_widen(&plot.y, data->values[curve][i]);
    }
    gt_html(page, "<figure><figcaption><b>%s</b>", title);
    for (int curve = CURVES; curve-- > 0;)
        if (data->has[curve])
            gt_html(page, "<span class=\"key %s\">%s</span>", STYLES[curve],
                    curve == FLOOR ? "hardware floor" : STYLES[curve]);
    gt_html(page, "</figcaption>");
    gt_plot_begin(&plot, title, words);
    label_buckets(&plot, data);
    for (int curve = 0; curve < CURVES; curve++) {
        gt_plot_line(&plot, STYLES[curve], data->buckets, data->values[curve], data->count);
        if (curve != FLOOR)
            draw_dots(&plot, data, curve, words);
    }
    gt_plot_end(&plot, data->axis);
    gt_html(page, "</figure>");
}

/* Over several powers of ten, a tenth is too little to see among the times themselves. */
static void draw_speeds(FILE *page, const curves *times)
{
    int base = times->has[FLOOR] ? FLOOR : DEFAULT;
    curves speeds = *times;
    for (int curve = 0; curve < CURVES; curve++)
        for (int i = 0; i < times->count; i++)
            speeds.values[curve][i] = times->values[base][i] / times->values[curve][i];
    gt_scale y = gt_scale_new(false);
    gt_scale_widen(&y, 0);
    draw(page, &speeds, base == FLOOR ? "Share of the hardware's limit" : "Speed over the default",
         y, whole_percent);
}

void gt_write_time_charts(FILE *page, const cJSON *family)
{
    curves times = read_curves(family);
    if (times.count < 2 || !times.has[WINNER])
        return;
    gt_html(page, "<div class=\"pair\">");
    draw(page, &times, "Time", gt_scale_new(true), round_time);
    if (times.has[FLOOR] || times.has[DEFAULT])
        draw_speeds(page, &times);
    gt_html(page, "</div>\n");
}

static void write_winner_row(FILE *page, const cJSON *point, bool has_axis)
{
    double time_us = gt_figure(point, "time_us"), default_us = gt_figure(point, "default_us");
    gt_html(page, "<tr>");
    if (has_axis) {
        gt_html(page, "<td class=\"n\">");
        gt_html_value(page, gt_json_get(point, "bucket"));
    }
    gt_html(page,
            "<td class=\"n\">%s<td class=\"n\">%s<td class=\"n\">%s<td class=\"n\">%s"
            "<td class=\"n\">%s<td>%s",
            gt_kernel_time(default_us).text, gt_kernel_time(time_us).text,
            gt_gain(default_us, time_us).text, gt_kernel_time(gt_figure(point, "floor_us")).text,
            gt_percent(gt_figure(point, "floor_us") / time_us).text,
            gt_json_text(point, "origin", "no winner"));
    if (gt_flag(point, "withheld") || gt_flag(point, "stale"))
        gt_html(page, " <mark>%s</mark>", gt_flag(point, "withheld") ? "withheld" : "stale");
    gt_html(page, "<td><code>");
    gt_html_fields(page, gt_json_get(point, "config"));
    gt_html(page, "</code>\n");
}

void gt_write_winner_table(FILE *page, const cJSON *family)
{
    const char *axis = gt_json_text(family, "bucket_axis", NULL);
    int count = cJSON_GetArraySize(gt_json_get(family, "points"));
    gt_html(page, "<details%s><summary>Winners</summary><div class=\"scroll\"><table><tr>",
            count < 2 ? " open" : "");
    if (axis)
        gt_html(page, "<th class=\"n\">%s", axis);
    gt_html(page, "<th class=\"n\">default<th class=\"n\">winner<th class=\"n\">gain"
                  "<th class=\"n\">floor<th class=\"n\">of limit<th>origin<th>config\n");
    for (const cJSON *point = gt_first_of(family, "points"); point; point = point->next)
        write_winner_row(page, point, axis != NULL);
    gt_html(page, "</table></div></details>\n");
}
