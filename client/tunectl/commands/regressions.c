#include "client/tunectl/commands/regressions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"

enum { MAX_TIMINGS = 16 };

/* What timing a shape again has shown, as logarithms. Both are 0 before that. */
typedef struct {
    double fastest; /* over the first time */
    double drift;   /* twice the way from the fastest time to the median one */
} retiming;

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static retiming retiming_of(const cJSON *result)
{
    double logs[MAX_TIMINGS] = {0};
    size_t count = 1;
    for (const cJSON *time = gt_first_of(result, "retimed_us"); time && count < MAX_TIMINGS;
         time = time->next)
        logs[count++] = log(time->valuedouble / gt_figure(result, "time_us"));
    qsort(logs, count, sizeof *logs, ascending);
    return (retiming){logs[0], 2 * (logs[(count - 1) / 2] - logs[0])};
}

/* An unknown change or noise is NAN, and fails its comparison. */
static bool mark(cJSON *item, retiming again, double limit)
{
    double change = (1 + gt_figure(item, "change")) * exp(again.fastest) - 1;
    bool slower = change > limit && change > gt_figure(item, "noise") && change > again.drift;
    cJSON_DeleteItemFromObjectCaseSensitive(item, "regression");
    cJSON_AddBoolToObject(item, "regression", slower);
    return slower;
}

static bool in_geomean(const cJSON *result, const cJSON *series)
{
    return strcmp(gt_json_text(result, "dtype", ""), gt_json_text(series, "dtype", "")) == 0 &&
           gt_text_is(result, "compared_with", gt_json_text(series, "compared_with", "nothing"));
}

static void mark_series(cJSON *series, const cJSON *job, double limit)
{
    retiming mean = {0};
    for (const cJSON *result = gt_first_of(job, "results"); result; result = result->next) {
        if (!in_geomean(result, series))
            continue;
        retiming own = retiming_of(result);
        mean.fastest += own.fastest / gt_figure(series, "shared_shapes");
        mean.drift += own.drift / gt_figure(series, "shared_shapes");
    }
    mark(series, mean, limit);
}

static cJSON *first_item(cJSON *job, const char *name)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(job, name);
    return list ? list->child : NULL;
}

cJSON *gt_regressions_mark(cJSON *job, double limit)
{
    for (cJSON *series = first_item(job, "series"); series; series = series->next)
        mark_series(series, job, limit);
    cJSON *shapes = gt_must(cJSON_CreateArray());
    for (cJSON *result = first_item(job, "results"); result; result = result->next) {
        bool suspect = mark(result, retiming_of(result), limit);
        for (const cJSON *series = first_item(job, "series"); series; series = series->next)
            suspect |= gt_flag(series, "regression") && in_geomean(result, series);
        if (suspect)
            cJSON_AddItemToArray(shapes, gt_json_copy(gt_json_get(result, "shape")));
    }
    return shapes;
}

/* Both list their shapes in one order. */
void gt_regressions_add_timings(cJSON *job, const cJSON *again)
{
    const cJSON *next = gt_first_of(again, "results");
    for (cJSON *result = first_item(job, "results"); result && next; result = result->next) {
        if (!cJSON_Compare(gt_json_get(result, "shape"), gt_json_get(next, "shape"), true))
            continue;
        double time_us = gt_figure(next, "time_us");
        next = next->next;
        if (isnan(time_us))
            continue;
        cJSON *times = cJSON_GetObjectItemCaseSensitive(result, "retimed_us");
        cJSON_AddItemToArray(times ? times : gt_must(cJSON_AddArrayToObject(result, "retimed_us")),
                             gt_must(cJSON_CreateNumber(time_us)));
    }
}

int gt_regressions_count(const cJSON *job, const char *list)
{
    int count = 0;
    for (const cJSON *item = gt_first_of(job, list); item; item = item->next)
        count += gt_flag(item, "regression");
    return count;
}
