#include "client/tunectl/report/bench_csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* Stays text in a spreadsheet, and on a terminal. */
static void write_cell(FILE *file, const char *text, char end)
{
    const char *first = text;
    while (*first && (unsigned char)*first <= ' ')
        first++;
    bool quoted = strpbrk(text, ",;\"") != NULL;
    fputs(quoted ? "\"" : "", file);
    fputs(*first && strchr("=+-@", *first) ? "'" : "", file);
    for (const char *at = text; *at;) {
        size_t control = gt_control_length(at, NULL);
        if (*at == '"')
            fputc('"', file);
        fputc(control ? ' ' : *at, file);
        at += control ? control : 1;
    }
    fprintf(file, "%s%c", quoted ? "\"" : "", end);
}

/* With the target, this names the series. */
static char *benchmark_name(const cJSON *job, const cJSON *result)
{
    char *name = gt_format("%s", gt_json_text(job, "op", ""));
    const char *dtype = gt_json_text(result, "dtype", NULL);
    const char *regime = gt_json_text(result, "regime", "rested");
    if (dtype)
        gt_extend(&name, "-", "%s", dtype);
    if (strcmp(regime, "rested") != 0)
        gt_extend(&name, "-", "%s", regime);
    return name;
}

static void write_result(FILE *file, const cJSON *job, const cJSON *result)
{
    static const char *const figures[] = {"time_us", "tflops", "gbps", "cv"};
    char *benchmark = benchmark_name(job, result);
    char *params = gt_must(cJSON_PrintUnformatted(gt_json_get(result, "shape")));
    for (size_t i = 0; i < GT_COUNT(figures); i++) {
        double value = gt_json_number(result, figures[i], NAN);
        if (isnan(value))
            continue;
        write_cell(file, gt_json_text(job, "run_uuid", ""), ',');
        write_cell(file, gt_json_text(job, "created_at", ""), ',');
        write_cell(file, gt_json_text(job, "target", ""), ',');
        write_cell(file, benchmark, ',');
        fprintf(file, "gputune,%s,%.9g,", figures[i], value);
        write_cell(file, params, ',');
        write_cell(file, gt_json_text(job, "tag", ""), '\n');
    }
    cJSON_free(params);
    free(benchmark);
}

void gt_write_bench_csv(FILE *file, const cJSON *jobs)
{
    fputs("run_uuid,ts,benchmark_group,benchmark,compiler,value_name,value,params,tag\n", file);
    for (const cJSON *job = jobs->child; job; job = job->next)
        for (const cJSON *result = gt_first_of(job, "results"); result; result = result->next)
            write_result(file, job, result);
}
