/* list and history: what the store holds. They work for ops that are no longer loaded. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/server/methods/subject.h"
#include "schema/ops/manifest_fields.h"
#include "schema/ops/shapes.h"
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

typedef struct {
    gt_request *request;
    cJSON *rows;
    gt_shape_filter filter;
    gt_regime regime; /* of the duels to show */
    bool changes;     /* whether to show them all */
} listing;

static bool read_filter(listing *list, const gt_op *op)
{
    gt_request *request = list->request;
    const cJSON *shape = gt_json_get(request->params, "shape");
    if (gt_param_absent(shape))
        return true;
    if (!op)
        return gt_request_bad(request, "axes need an op before them");
    if (gt_shape_filter_read(op, shape, &list->filter, &request->error))
        return true;
    request->code = GT_RPC_BAD_INPUT;
    return false;
}

static bool add_winner(void *context, const gt_stored_winner *winner)
{
    const listing *list = context;
    if (!winner->withheld && gt_shape_filter_keeps(&list->filter, &winner->shape))
        add_row(list->rows, gt_winner_to_json(winner, true));
    return true;
}

void gt_method_list(void *data)
{
    gt_request *request = data;
    gt_subject asked = {0};
    const char *target;
    listing list = {.request = request, .rows = cJSON_CreateArray()};
    set_rows(request, list.rows,
             (!gt_json_text(request->params, "op", NULL) || gt_subject_find_op(request, &asked)) &&
                 read_filter(&list, asked.op) && gt_param_target(request, &target) &&
                 gt_store_list(request->node->store, asked.op ? asked.op->name : NULL,
                               gt_target_filter(&request->node->devices, target), add_winner, &list,
                               &request->error));
    gt_shape_filter_free(&list.filter);
    gt_subject_free(&asked);
}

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

/* A reader that does not ask for changes takes each entry for a timed one. A failure is timed, and
 * without it the last duel would seem to have left the winner in place. */
static bool is_shown(const listing *series, const gt_stored_duel *duel)
{
    if (duel->change && series->changes)
        return true;
    return duel->env.regime == series->regime &&
           (!duel->change || strcmp(duel->change, "failure") == 0);
}

static bool add_duel(void *context, const gt_stored_duel *duel)
{
    const listing *series = context;
    if (!is_shown(series, duel))
        return true;
    cJSON *json = cJSON_CreateObject();
    if (series->filter.op)
        gt_put_fields(json, "shape", duel->key.shape);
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

static bool add_history(void *context, const gt_store_key *key)
{
    listing *list = context;
    gt_request *request = list->request;
    return !gt_shape_filter_keeps(&list->filter, key->shape) ||
           gt_store_history(request->node->store, key, add_duel, list, &request->error);
}

/* Axes that make one whole shape, with the defaults, mean that shape. Others are a filter. */
static bool read_history(listing *list, gt_subject *asked)
{
    gt_request *request = list->request;
    if (!gt_subject_find_op(request, asked))
        return false;
    const gt_op *op = asked->op;
    bool whole =
        gt_shape_read(op, gt_json_get(request->params, "shape"), true, &asked->shape, NULL);
    list->regime = op->regime;
    list->changes = cJSON_IsTrue(gt_json_get(request->params, "changes"));
    list->filter.op = whole ? NULL : op;
    if ((!whole && !read_filter(list, op)) || !gt_subject_find_target(request, asked) ||
        !gt_param_regime(request, &list->regime))
        return false;
    if (whole)
        return add_history(list, &(gt_store_key){op->name, asked->target, &asked->shape});
    return gt_store_shapes_with_history(asked->store, op->name, asked->target, add_history, list,
                                        &request->error);
}

void gt_method_history(void *data)
{
    gt_subject asked = {0};
    listing list = {.request = data, .rows = cJSON_CreateArray()};
    set_rows(list.request, list.rows, read_history(&list, &asked));
    gt_shape_filter_free(&list.filter);
    gt_subject_free(&asked);
}
