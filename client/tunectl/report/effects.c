/* A heat map for each parameter: what each of its values costs at each shape. */
#include "client/tunectl/report/sections.h"

#include <math.h>
#include <stdlib.h>

#include "schema/fields.h"
#include "schema/util/text.h"

/* The slowdowns at which a cell takes the next colour. */
static const double HEAT_STEPS[] = {1.015, 1.055, 1.155, 1.505};

typedef struct {
    const cJSON *param;
    double weight;
} ranked_param;

/* The mean log slowdown of the values that ran. */
static double weigh(const cJSON *param)
{
    double sum = 0, count = 0;
    for (const cJSON *value = gt_first_of(param, "values"); value; value = value->next)
        for (const cJSON *cell = gt_first_of(value, "slowdown"); cell; cell = cell->next)
            if (cJSON_GetNumberValue(cell) >= 1) {
                sum += log(cell->valuedouble);
                count++;
            }
    return sum / fmax(count, 1);
}

static int heaviest_first(const void *first, const void *second)
{
    const ranked_param *a = first, *b = second;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static void write_cell(FILE *page, const cJSON *cell)
{
    if (!cJSON_IsNumber(cell)) {
        gt_html(page, cJSON_IsString(cell) ? "<td class=f>✕" : "<td>");
        return;
    }
    double slowdown = cell->valuedouble;
    int heat = 0;
    while (heat < (int)GT_COUNT(HEAT_STEPS) && slowdown >= HEAT_STEPS[heat])
        heat++;
    if (slowdown < 1.995)
        gt_html(page, "<td class=h%d>%.0f", heat, 100 * (slowdown - 1));
    else
        gt_html(page, slowdown < 9.95 ? "<td class=h%d>%.1f×" : "<td class=h%d>%.0f×", heat,
                slowdown);
}

static void write_param(FILE *page, const cJSON *family, const cJSON *param)
{
    int shown = cJSON_GetArraySize(gt_json_get(param, "values"));
    gt_html(page, "<table><caption>%s", gt_json_text(param, "name", ""));
    if (gt_figure(param, "values_total") > shown)
        gt_html(page, " <small>%d of %.0f values</small>", shown, gt_figure(param, "values_total"));
    gt_html(page, "</caption>");
    if (gt_json_text(family, "bucket_axis", NULL)) {
        gt_html(page, "<thead><tr><th>%s", gt_json_text(family, "bucket_axis", ""));
        for (const cJSON *point = gt_first_of(family, "points"); point; point = point->next)
            gt_html(page, "<th>%s", gt_short_count(gt_figure(point, "bucket")).text);
        gt_html(page, "</thead>");
    }
    for (const cJSON *value = gt_first_of(param, "values"); value; value = value->next) {
        gt_html(page, "<tr><th>");
        gt_html_value(page, gt_json_get(value, "value"));
        for (const cJSON *cell = gt_first_of(value, "slowdown"); cell; cell = cell->next)
            write_cell(page, cell);
    }
    gt_html(page, "</table>\n");
}

void gt_write_effects(FILE *page, const cJSON *family, bool open)
{
    ranked_param ranked[GT_MAX_FIELDS];
    size_t count = 0;
    for (const cJSON *param = gt_first_of(family, "params"); param && count < GT_MAX_FIELDS;
         param = param->next)
        ranked[count++] = (ranked_param){param, weigh(param)};
    if (count == 0)
        return;
    qsort(ranked, count, sizeof *ranked, heaviest_first);
    gt_html(page,
            "<details%s><summary>How each parameter affects time</summary><p class=\"note\">"
            "How many percent slower the best trial with a value was than the shape's best, among "
            "%s recent trials. Blank was not tried, and ✕ only failed. A value that the search "
            "tried once may look worse than it is. The parameter that matters most is first.</p>"
            "<div class=\"heat\">\n",
            open ? " open" : "", gt_grouped(gt_figure(family, "trials_compared")).text);
    for (size_t i = 0; i < count; i++)
        write_param(page, family, ranked[i].param);
    gt_html(page, "</div></details>\n");
}
