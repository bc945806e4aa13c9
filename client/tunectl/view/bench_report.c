#include "client/tunectl/view/bench_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/job_report.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* An empty cell if the figure is unknown. */
static void add_figure(gt_table *table, gt_style style, double figure, int decimals,
                       const char *before, const char *after)
{
    if (isfinite(figure))
        gt_table_cell(table, style, "%s%.*f%s", before, decimals, figure, after);
    else
        gt_table_cell(table, style, "%s", "");
}

static void add_row(gt_table *table, const gt_spread *shapes, const cJSON *result)
{
    bool slower = gt_flag(result, "regression");
    gt_style style = slower ? GT_BAD : GT_PLAIN;
    double tflops = gt_figure(result, "tflops");
    double change = gt_figure(result, "change");
    gt_spread_cells(shapes, result, table);
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(gt_figure(result, "time_us")).text);
    add_figure(table, GT_PLAIN, tflops, tflops < 10 ? 3 : 1, "", "");
    add_figure(table, GT_PLAIN, gt_figure(result, "gbps"), 1, "", "");
    add_figure(table, GT_PLAIN, 100 * gt_figure(result, "cv"), 1, "", "%");
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(gt_figure(result, "before_us")).text);
    add_figure(table, style, 100 * change, 1, change >= 0 ? "+" : "", "%");
    add_figure(table, GT_PLAIN, 100 * gt_figure(result, "noise"), 1, "", "%");
    gt_table_cell(table, style, "%s%s", gt_json_text(result, "origin", "untuned"),
                  slower                              ? ", regression"
                  : gt_json_get(result, "retimed_us") ? ", timed again"
                                                      : "");
}

static void print_table(const gt_screen *screen, const cJSON *results, const cJSON *op)
{
    static const char *const figures[] = {"time",   "TFLOP/s", "GB/s", "CV",
                                          "before", "change",  "noise"};
    gt_spread shapes = gt_spread_of(results, "shape", gt_json_get(op, "shape"));
    gt_spread_print_common(&shapes, screen, shapes.varying->child ? "All shapes:" : "Shape:");
    gt_newline(screen);
    gt_table table = {0};
    gt_spread_columns(&shapes, &table);
    table.key_columns = table.column_count;
    for (size_t i = 0; i < GT_COUNT(figures); i++)
        gt_table_column(&table, figures[i], GT_RIGHT);
    gt_table_column(&table, "winner", GT_LEFT);
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, results)
    {
        add_row(&table, &shapes, result);
    }
    gt_table_finish(&table, screen);
    gt_spread_free(&shapes);
}

static void print_geomean(const gt_screen *screen, const cJSON *series)
{
    char *text =
        gt_format("Geomean %s over %s", gt_kernel_time(gt_figure(series, "geomean_us")).text,
                  gt_plural(gt_figure(series, "shapes"), "shape").text);
    const char *tag = gt_json_text(series, "baseline_tag", NULL);
    if (gt_text_is(series, "compared_with", "duel"))
        gt_extend(&text, "; ", "%+.1f%% over the %.0f with a stored duel",
                  100 * gt_figure(series, "change"), gt_figure(series, "shared_shapes"));
    else if (gt_figure(series, "shared_shapes") > 0)
        gt_extend(&text, "; ", "%+.1f%% over the %.0f in common with job %.0f",
                  100 * gt_figure(series, "change"), gt_figure(series, "shared_shapes"),
                  gt_figure(series, "baseline_job"));
    else
        gt_extend(&text, "; ", "no earlier run to compare with");
    if (tag)
        gt_extend(&text, " ", "(%s)", tag);
    gt_newline(screen);
    gt_write_wrapped(screen, gt_flag(series, "regression") ? GT_BAD : GT_PLAIN, 0, "%s.", text);
    free(text);
}

static void print_series(const gt_screen *screen, const cJSON *job, const cJSON *series,
                         const cJSON *op)
{
    const char *dtype = gt_json_text(series, "dtype", "");
    const cJSON *all = gt_json_get(job, "results");
    cJSON *results = gt_must(cJSON_CreateArray());
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, all)
    {
        if (gt_text_is(result, "outcome", "timed") &&
            strcmp(gt_json_text(result, "dtype", ""), dtype) == 0)
            cJSON_AddItemToArray(results, gt_must(cJSON_CreateObjectReference(result->child)));
    }
    gt_write_wrapped(screen, GT_BOLD, 0, "Job %.0f: %s%s%s on %s, %s", gt_figure(job, "id"),
                     gt_json_text(job, "op", ""), *dtype ? " " : "", dtype,
                     gt_json_text(series, "target", ""), gt_json_text(series, "regime", ""));
    print_table(screen, results, op);
    print_geomean(screen, series);
    cJSON_Delete(results);
}

void gt_print_bench_report(const gt_screen *screen, const cJSON *job, const cJSON *op)
{
    const cJSON *list = gt_json_get(job, "series");
    const cJSON *series = NULL;
    cJSON_ArrayForEach(series, list)
    {
        print_series(screen, job, series, op);
        if (series->next)
            gt_newline(screen);
    }
    gt_spread shapes = gt_spread_of(gt_json_get(job, "results"), "shape", gt_json_get(op, "shape"));
    gt_print_job_remarks(screen, job, &shapes);
    gt_spread_free(&shapes);
}
