#include "client/tunectl/view/job_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { REMARK_INDENT = 8, MAX_SHAPES_NAMED = 12 };

gt_style gt_style_of_job(const cJSON *job)
{
    if (gt_text_is(job, "state", "failed"))
        return GT_BAD;
    if (gt_text_is(job, "state", "cancelled"))
        return GT_WARN;
    return gt_text_is(job, "state", "done") ? GT_GOOD : GT_PLAIN;
}

static void print_heading(const gt_screen *screen, const cJSON *job)
{
    const char *target = gt_json_text(job, "target", "");
    gt_write_wrapped(screen, GT_BOLD, 0, "Job %.0f: %s%s%s", gt_figure(job, "id"),
                     gt_json_text(job, "op", ""), *target ? " on " : "", target);
}

static void add_timing_row(gt_table *table, const gt_spread *shapes, const cJSON *result)
{
    double before = gt_figure(result, "before_us");
    double after = gt_figure(result, "after_us");
    gt_style style = gt_text_is(result, "outcome", "replaced") ? GT_GOOD : GT_PLAIN;
    if (gt_text_is(result, "outcome", "failed"))
        style = GT_BAD;
    gt_spread_cells(shapes, result, table);
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(before).text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(after).text);
    gt_table_cell(table, style, "%s", gt_gain(before, after).text);
    gt_table_cell(table, GT_PLAIN, "%s", gt_percent(gt_figure(result, "limit_share")).text);
    gt_table_cell(table, GT_PLAIN, "%.0f", gt_json_number(result, "trials", 0));
    gt_table_cell(table, style, "%s", gt_json_text(result, "outcome", ""));
}

static void print_timings(const gt_screen *screen, const cJSON *results, const gt_spread *shapes)
{
    static const char *const figures[] = {"before", "after", "gain", "of limit", "trials"};
    gt_table table = {0};
    gt_spread_columns(shapes, &table);
    table.key_columns = table.column_count;
    for (size_t i = 0; i < GT_COUNT(figures); i++)
        gt_table_column(&table, figures[i], GT_RIGHT);
    gt_table_column(&table, "result", GT_LEFT);
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, results)
    {
        add_timing_row(&table, shapes, result);
    }
    gt_table_finish(&table, screen);
}

static void print_configs(const gt_screen *screen, const cJSON *results, const gt_spread *shapes,
                          const gt_spread *configs)
{
    if (configs->common->child || configs->varying->child)
        gt_newline(screen);
    gt_spread_print_common(configs, screen, configs->varying->child ? "All configs:" : "Config:");
    if (!configs->varying->child)
        return;
    if (configs->common->child)
        gt_newline(screen);
    gt_table table = {0};
    gt_spread_columns(shapes, &table);
    table.key_columns = table.column_count;
    gt_spread_columns(configs, &table);
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, results)
    {
        if (!cJSON_IsObject(gt_json_get(result, "config")))
            continue;
        gt_spread_cells(shapes, result, &table);
        gt_spread_cells(configs, result, &table);
    }
    gt_table_finish(&table, screen);
}

/* `remarks` maps each text to the shapes that it is about, so that it is printed once. */
static void add_remark(cJSON *remarks, const char *text, const char *shape)
{
    if (!text || !*text)
        return;
    cJSON *shapes = cJSON_GetObjectItemCaseSensitive(remarks, text);
    if (!shapes)
        shapes = gt_must(cJSON_AddArrayToObject(remarks, text));
    if (*shape)
        cJSON_AddItemToArray(shapes, gt_must(cJSON_CreateString(shape)));
}

static void add_notes(cJSON *remarks, const cJSON *owner, const char *shape)
{
    const cJSON *notes = gt_json_get(owner, "notes");
    const cJSON *note = NULL;
    cJSON_ArrayForEach(note, notes)
    {
        add_remark(remarks, cJSON_GetStringValue(note), shape);
    }
}

static char *name_shapes(const cJSON *shapes)
{
    char *text = gt_format("%s", "");
    const cJSON *shape = shapes->child;
    for (int i = 0; shape && i < MAX_SHAPES_NAMED; i++, shape = shape->next)
        gt_extend(&text, ", ", "%s", shape->valuestring);
    if (shape)
        gt_extend(&text, " ", "and %d more", cJSON_GetArraySize(shapes) - MAX_SHAPES_NAMED);
    return text;
}

static void print_remarks(const gt_screen *screen, const char *label, const cJSON *remarks,
                          int shape_count)
{
    const cJSON *remark = NULL;
    cJSON_ArrayForEach(remark, remarks)
    {
        int count = cJSON_GetArraySize(remark);
        char *shapes = count == shape_count ? gt_format("every shape") : name_shapes(remark);
        gt_write_entry(screen, REMARK_INDENT, label, "%s%s%s", count ? shapes : "",
                       count ? ": " : "", remark->string);
        free(shapes);
    }
}

static const char *failure_words(const char *why)
{
    static const char *const words[][2] = {{"compile", "did not compile"},
                                           {"wrong", "gave wrong output"},
                                           {"memory", "ran out of memory"},
                                           {"error", "gave an error"},
                                           {"crash", "crashed"},
                                           {"timeout", "timed out"},
                                           {"invalid", "did not suit the shape"}};
    for (size_t i = 0; i < GT_COUNT(words); i++)
        if (strcmp(words[i][0], why) == 0)
            return words[i][1];
    return why;
}

/* Adds the note "Candidates set aside: 2 crashed, ..." and returns whether there were any. */
static bool note_failures(cJSON *notes, const cJSON *results)
{
    cJSON *totals = gt_must(cJSON_CreateObject());
    const cJSON *result = NULL;
    const cJSON *count = NULL;
    cJSON_ArrayForEach(result, results)
    {
        const cJSON *failures = gt_json_get(result, "failures");
        cJSON_ArrayForEach(count, failures)
        {
            double sum = gt_json_number(totals, count->string, 0) + count->valuedouble;
            cJSON_DeleteItemFromObjectCaseSensitive(totals, count->string);
            cJSON_AddNumberToObject(totals, count->string, sum);
        }
    }
    char *text = gt_format("%s", "");
    bool faulty = false;
    cJSON_ArrayForEach(count, totals)
    {
        if (count->valuedouble <= 0)
            continue;
        gt_extend(&text, ", ", "%s%.0f %s",
                  *text ? "" : "candidates set aside: ", count->valuedouble,
                  failure_words(count->string));
        faulty |= strcmp(count->string, "invalid") != 0;
    }
    add_remark(notes, text, "");
    free(text);
    cJSON_Delete(totals);
    return faulty;
}

void gt_print_job_remarks(const gt_screen *screen, const cJSON *job, const gt_spread *shapes)
{
    const cJSON *results = gt_json_get(job, "results");
    cJSON *errors = gt_must(cJSON_CreateObject());
    cJSON *notes = gt_must(cJSON_CreateObject());
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, results)
    {
        char *shape = gt_spread_words(shapes, result);
        add_remark(errors, gt_json_text(result, "error", NULL), shape);
        add_notes(notes, result, shape);
        free(shape);
    }
    add_notes(notes, job, "");
    bool faulty = note_failures(notes, results) || gt_text_is(job, "state", "failed");
    const char *log = faulty ? gt_json_text(job, "log", NULL) : NULL;
    if (errors->child || notes->child || log)
        gt_newline(screen);
    print_remarks(screen, "Failed:", errors, cJSON_GetArraySize(results));
    print_remarks(screen, "Note:", notes, cJSON_GetArraySize(results));
    if (log) {
        gt_write(screen, GT_BOLD, "%-*s", REMARK_INDENT, "Log:");
        gt_write(screen, GT_PLAIN, "%s", log);
        gt_newline(screen);
    }
    cJSON_Delete(errors);
    cJSON_Delete(notes);
}

static void add_outcome_counts(char **text, const cJSON *job)
{
    static const char *const outcomes[] = {"replaced", "kept", "failed"};
    const cJSON *results = gt_json_get(job, "results");
    for (size_t i = 0; i < GT_COUNT(outcomes); i++) {
        int count = 0;
        const cJSON *result = NULL;
        cJSON_ArrayForEach(result, results)
        {
            count += gt_text_is(result, "outcome", outcomes[i]);
        }
        if (count > 0)
            gt_extend(text, ", ", "%d %s", count, outcomes[i]);
    }
    double unfinished = gt_figure(job, "shapes_total") - cJSON_GetArraySize(results);
    if (unfinished > 0)
        gt_extend(text, ", ", "%.0f not tuned", unfinished);
}

static void add_geomean(char **text, const cJSON *results)
{
    double log_sum = 0;
    int count = 0;
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, results)
    {
        double log_gain = log(gt_figure(result, "before_us") / gt_figure(result, "after_us"));
        if (isfinite(log_gain)) {
            log_sum += log_gain;
            count++;
        }
    }
    if (count > 1)
        gt_extend(text, "; ", "geomean gain %s", gt_gain(exp(log_sum / count), 1).text);
}

static void print_summary(const gt_screen *screen, const cJSON *job)
{
    char *text = gt_format("%s", "");
    add_outcome_counts(&text, job);
    add_geomean(&text, gt_json_get(job, "results"));
    gt_extend(&text, "; ", "%s in %s", gt_plural(gt_json_number(job, "trials", 0), "trial").text,
              gt_time_span(gt_json_number(job, "elapsed_s", 0)).text);
    const char *state = gt_json_text(job, "state", "");
    gt_write(screen, gt_style_of_job(job), "Job %s: ", state);
    gt_write_wrapped(screen, GT_PLAIN, (int)(strlen("Job : ") + strlen(state)), "%s.", text);
    free(text);
}

void gt_print_job_report(const gt_screen *screen, const cJSON *job, const cJSON *op,
                         bool with_configs)
{
    const cJSON *results = gt_json_get(job, "results");
    gt_spread shapes = gt_spread_of(results, "shape", gt_json_get(op, "shape"));
    gt_spread configs = gt_spread_of(results, "config", gt_json_get(op, "params"));
    print_heading(screen, job);
    gt_spread_print_common(&shapes, screen, shapes.varying->child ? "All shapes:" : "Shape:");
    if (cJSON_GetArraySize(results) > 0)
        gt_newline(screen);
    print_timings(screen, results, &shapes);
    if (with_configs)
        print_configs(screen, results, &shapes, &configs);
    gt_print_job_remarks(screen, job, &shapes);
    gt_newline(screen);
    print_summary(screen, job);
    gt_spread_free(&shapes);
    gt_spread_free(&configs);
}
