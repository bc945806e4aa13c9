/* list and history: what the store holds. They work for ops that are no longer loaded. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/server/methods/subject.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/text.h"

/* Printed row by row, as a long list would take many times the memory as a tree. */
static void add_row(cJSON *rows, cJSON *row)
{
    char *text = gt_print_json(row);
    cJSON_AddItemToArray(rows, cJSON_CreateRaw(text));
    free(text);
}

static void set_rows(gt_request *request, cJSON *rows, bool ok)
{
    if (ok)
        request->result = rows;
    else
        cJSON_Delete(rows);
}

static bool add_winner(void *rows, const gt_stored_winner *winner)
{
    if (!winner->withheld)
        add_row(rows, gt_winner_to_json(winner, true));
    return true;
}

void gt_method_list(void *data)
{
    gt_request *request = data;
    gt_subject asked = {0};
    const char *target;
    cJSON *rows = cJSON_CreateArray();
    set_rows(request, rows,
             (!gt_json_text(request->params, "op", NULL) || gt_subject_find_op(request, &asked)) &&
                 gt_param_target(request, &target) &&
                 gt_store_list(request->node->store, asked.op ? asked.op->name : NULL,
                               gt_target_filter(&request->node->devices, target), add_winner, rows,
                               &request->error));
    gt_subject_free(&asked);
}

typedef struct {
    cJSON *rows;
    gt_regime regime;
} duel_series;

static void copy_details(cJSON *json, const char *text)
{
    static const char *const names[] = {
        "pairs",     "wins",         "samples", "incumbent_spread", "challenger_spread",
        "clock_mhz", "temperature_c"};
    cJSON *detail = text ? gt_parse_stored(text) : NULL;
    for (size_t i = 0; i < GT_COUNT(names); i++) {
        double figure = gt_json_number(detail, names[i], -1);
        gt_put_figure(json, names[i], figure, figure >= 0);
    }
    cJSON_Delete(detail);
}

static bool add_duel(void *context, const gt_stored_duel *duel)
{
    const duel_series *series = context;
    if (!duel->change && duel->env.regime != series->regime)
        return true;
    cJSON *json = cJSON_CreateObject();
    gt_put_time(json, "at", duel->at);
    gt_put_fields(json, "incumbent", duel->incumbent);
    gt_put_fields(json, "challenger", duel->challenger);
    gt_put_positive(json, "incumbent_us", duel->incumbent_us);
    gt_put_positive(json, "challenger_us", duel->challenger ? duel->challenger_us : 0);
    cJSON_AddBoolToObject(json, "replaced", duel->replaced);
    cJSON_AddStringToObject(json, "kernel", duel->env.kernel);
    cJSON_AddStringToObject(json, "toolchain", duel->env.toolchain);
    gt_put_positive(json, "job", (double)duel->job);
    gt_put_text(json, "regime", gt_regime_words[series->regime]);
    gt_put_text(json, "change", duel->change);
    gt_put_text(json, "reason", duel->reason);
    copy_details(json, duel->detail);
    add_row(series->rows, json);
    return true;
}

void gt_method_history(void *data)
{
    gt_request *request = data;
    gt_subject asked = {0};
    bool found = gt_subject_find(request, &asked);
    duel_series series = {cJSON_CreateArray(), found ? asked.op->regime : GT_REGIME_RESTED};
    set_rows(request, series.rows,
             found && gt_param_regime(request, &series.regime) &&
                 (!asked.target[0] || gt_store_history(request->node->store, &asked.key, add_duel,
                                                       &series, &request->error)));
    gt_subject_free(&asked);
}
