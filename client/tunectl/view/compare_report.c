#include "client/tunectl/view/compare_report.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/table.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const struct {
    const char *name, *title;
} FIGURES[] = {{"tokens_per_s", "tokens a second"},
               {"first_token_s", "time to first token"},
               {"per_token_s", "time per token"}};

gt_phrase gt_speedup_words(const cJSON *figure)
{
    return gt_gain(gt_figure(figure, "speedup"), 1);
}

static void add_value(gt_table *table, bool rate, double value, double spread)
{
    if (rate)
        gt_table_cell(table, GT_PLAIN, "%.*f", value < 100, value);
    else
        gt_table_cell(table, GT_PLAIN, "%s", gt_kernel_time(1e6 * value).text);
    gt_table_cell(table, GT_DIM, "±%.1f%%", 100 * spread);
}

static void add_load(gt_table *table, const cJSON *load)
{
    for (size_t i = 0; i < GT_COUNT(FIGURES); i++) {
        const cJSON *figure = gt_json_get(load, FIGURES[i].name);
        if (!cJSON_IsObject(figure))
            continue;
        gt_table_cell(table, GT_PLAIN, "%s", i == 0 ? gt_json_text(load, "name", "") : "");
        gt_table_cell(table, GT_PLAIN, "%s", FIGURES[i].title);
        add_value(table, i == 0, gt_figure(figure, "stock"), gt_figure(figure, "stock_spread"));
        add_value(table, i == 0, gt_figure(figure, "gputune"), gt_figure(figure, "gputune_spread"));
        bool noise = gt_flag(figure, "within_noise");
        bool faster = gt_figure(figure, "speedup") > 1;
        gt_style style = noise ? GT_DIM : faster ? GT_GOOD : GT_BAD;
        gt_table_cell(table, style, "%s", gt_speedup_words(figure).text);
        if (noise)
            gt_table_cell(table, style, "within noise (%.1f%%)", 100 * gt_figure(figure, "noise"));
        else
            gt_table_cell(table, style, "%s", faster ? "faster" : "slower");
    }
}

static void print_loads(const gt_screen *screen, const cJSON *result)
{
    gt_table table = {.key_columns = 2};
    gt_table_column(&table, "load", GT_LEFT);
    gt_table_column(&table, "", GT_LEFT);
    gt_table_column(&table, "stock", GT_RIGHT);
    gt_table_column(&table, "", GT_LEFT);
    gt_table_column(&table, "gputune", GT_RIGHT);
    gt_table_column(&table, "", GT_LEFT);
    gt_table_column(&table, "gain", GT_RIGHT);
    gt_table_column(&table, "", GT_LEFT);
    const cJSON *load = NULL;
    cJSON_ArrayForEach(load, gt_json_get(result, "loads")) add_load(&table, load);
    gt_table_finish(&table, screen);
}

/* One figure of each start, as "stock A, B; gputune C, D". */
static void print_starts(const gt_screen *screen, const cJSON *runs, const char *label,
                         const char *name, const char *unit, int decimals)
{
    char *sides[] = {gt_format("%s", ""), gt_format("%s", "")};
    for (const cJSON *run = runs->child; run; run = run->next)
        if (isfinite(gt_figure(run, name)))
            gt_extend(&sides[gt_text_is(run, "side", "gputune")], ", ", "%.*f", decimals,
                      gt_figure(run, name));
    if (*sides[0] && *sides[1])
        gt_write_entry(screen, 10, label, "stock %s %s; gputune %s %s", sides[0], unit, sides[1],
                       unit);
    free(sides[0]);
    free(sides[1]);
}

static void print_outputs(const gt_screen *screen, const cJSON *outputs)
{
    if (isfinite(gt_figure(outputs, "logprob_rms")))
        gt_write_entry(
            screen, 10, "Outputs",
            "the same token in %.0f of %.0f steps; log-probabilities differ by %.3f (RMS)",
            gt_figure(outputs, "same_choices"), gt_figure(outputs, "steps"),
            gt_figure(outputs, "logprob_rms"));
    else
        gt_write_entry(screen, 10, "Outputs", "not compared, as the logits are not finite");
}

void gt_print_comparison(const gt_screen *screen, const cJSON *result)
{
    const cJSON *setup = gt_json_get(result, "setup");
    const cJSON *runs = gt_json_get(result, "runs");
    gt_write_wrapped(screen, GT_BOLD, 0, "%s%s in %s %s on %.0f × %s",
                     gt_json_text(setup, "model", ""),
                     gt_flag(setup, "random_weights") ? " with random weights" : "",
                     gt_json_text(setup, "engine", ""), gt_json_text(result, "engine_version", ""),
                     gt_figure(setup, "gpus"), gt_json_text(setup, "target", ""));
    gt_newline(screen);
    print_loads(screen, result);
    gt_newline(screen);
    const cJSON *line = NULL;
    cJSON_ArrayForEach(line, gt_json_get(result, "plugin"))
        gt_write_entry(screen, 10, "Plug-in", "%s", line->valuestring);
    print_outputs(screen, gt_json_get(result, "outputs"));
    print_starts(screen, runs, "Start", "start_s", "s", 1);
    print_starts(screen, runs, "KV cache", "kv_tokens", "tokens", 0);
    if (cJSON_GetArraySize(runs) < 4)
        gt_write_wrapped(screen, GT_WARN, 0,
                         "Each side was started once, so the noise leaves out how starts differ.");
    if (gt_flag(setup, "shared"))
        gt_write_wrapped(screen, GT_WARN, 0,
                         "With --share, other work may have slowed either side.");
}
