#include "client/tunectl/report/prometheus.h"

#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/glyphs.h"
#include "schema/util/memory.h"

/* The format has no escape for control characters, so they are spelled out as on a terminal.
 * Backslashes are doubled before that: two different texts must not become one series. */
static void write_label_value(FILE *file, const char *text)
{
    char *distinct = gt_format("%s", "");
    for (const char *c = text; *c; c++) {
        if (*c == '\t')
            gt_extend(&distinct, "", "\\x09");
        else
            gt_extend(&distinct, "", *c == '\\' ? "\\%c" : "%c", *c);
    }
    char *harmless = gt_harmless(distinct);
    for (const char *c = harmless; *c; c++)
        fprintf(file, *c == '\\' || *c == '"' ? "\\%c" : "%c", *c);
    free(harmless);
    free(distinct);
}

static void write_sample(FILE *file, const char *name, const cJSON *sample)
{
    const cJSON *labels = gt_json_get(sample, "labels");
    fputs(name, file);
    for (const cJSON *label = labels ? labels->child : NULL; label; label = label->next) {
        fprintf(file, "%c%s=\"", label == labels->child ? '{' : ',', label->string);
        write_label_value(file, cJSON_IsString(label) ? label->valuestring : "");
        fputs(label->next ? "\"" : "\"}", file);
    }
    fprintf(file, " %.15g\n", gt_figure(sample, "value"));
}

void gt_write_prometheus(FILE *file, const cJSON *metrics)
{
    for (const cJSON *metric = metrics->child; metric; metric = metric->next) {
        const char *name = gt_json_text(metric, "name", "");
        const cJSON *samples = gt_json_get(metric, "samples");
        if (!samples || !samples->child)
            continue;
        fprintf(file, "# HELP %s %s\n# TYPE %s %s\n", name, gt_json_text(metric, "help", ""), name,
                gt_json_text(metric, "type", "untyped"));
        for (const cJSON *sample = samples->child; sample; sample = sample->next)
            write_sample(file, name, sample);
    }
}
