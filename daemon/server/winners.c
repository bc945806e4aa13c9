/* get, list and history: what the store holds. They work for ops that are no longer loaded. */
#include "daemon/server/methods.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/winners.h"
#include "schema/ops/shapes.h"
#include "schema/text.h"

typedef struct {
    const gt_op *op;
    gt_op *stored_op; /* if its manifest is gone */
    gt_shape shape;
    char target[GT_LABEL_SIZE]; /* "" if there is none to assume */
    gt_store_key key;
} subject;

typedef struct {
    int count;
    char last[GT_LABEL_SIZE];
    char names[600];
} target_list;

static bool find_op(gt_request *request, subject *asked)
{
    const char *name = gt_json_text(request->params, "op", "");
    const gt_entry *entry = gt_catalog_find(&request->node->catalog, name, &request->error);
    if (!entry && !gt_store_load_op(request->node->store, name, &asked->stored_op, &request->error))
        return false;
    asked->op = entry ? entry->op : asked->stored_op;
    if (!asked->op)
        request->code = GT_RPC_BAD_INPUT;
    return asked->op != NULL;
}

static void forget(subject *asked)
{
    if (asked->stored_op)
        gt_store_op_free(asked->stored_op);
}

static bool note_target(void *context, const gt_stored_winner *winner)
{
    target_list *list = context;
    if (strcmp(list->last, winner->target) != 0) {
        gt_append(list->names, sizeof list->names, "%s\"%s\"", list->count++ ? ", " : "",
                  winner->target);
        gt_copy(list->last, sizeof list->last, winner->target);
    }
    return true;
}

static bool named_target(gt_request *request, const char **name)
{
    *name = gt_json_text(request->params, "target", "");
    return strlen(*name) < GT_LABEL_SIZE ||
           gt_request_bad(request, "a target's name has at most %d bytes", GT_LABEL_SIZE - 1);
}

static bool find_target(gt_request *request, subject *asked)
{
    gt_store *store = request->node->store;
    const char *name;
    if (!named_target(request, &name) ||
        !gt_store_resolve_target(store, asked->op->name, name, asked->target, NULL,
                                 &request->error))
        return false;
    if (asked->target[0])
        return true;
    target_list stored = {0};
    if (!gt_store_list(store, asked->op->name, NULL, note_target, &stored, &request->error))
        return false;
    gt_copy(asked->target, sizeof asked->target, stored.last);
    return stored.count <= 1 ||
           gt_request_bad(request, "%s has winners for several targets; choose with --target: %s",
                          asked->op->name, stored.names);
}

static bool find_key(gt_request *request, subject *asked)
{
    if (!find_op(request, asked))
        return false;
    if (!gt_shape_read(asked->op, gt_json_get(request->params, "shape"), true, &asked->shape,
                       &request->error)) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    asked->key = (gt_store_key){asked->op->name, asked->target, &asked->shape};
    return find_target(request, asked);
}

static cJSON *winner_to_json(const gt_stored_winner *winner, bool exact)
{
    cJSON *json = cJSON_CreateObject();
    gt_put_text(json, "op", winner->op);
    gt_put_text(json, "target", winner->target);
    gt_put_fields(json, "shape", &winner->shape);
    gt_put_fields(json, "config", &winner->config);
    gt_put_text(json, "match", exact ? "exact" : "bucket");
    gt_put_text(json, "origin", gt_origin_name(winner->origin));
    gt_put_positive(json, "time_us", winner->time_us);
    cJSON_AddBoolToObject(json, "stale", winner->stale);
    return json;
}

static void explain_miss(gt_request *request, const subject *asked)
{
    gt_stored_winner winner;
    bool withheld = asked->target[0] &&
                    gt_store_winner(request->node->store, &asked->key, &winner, NULL) &&
                    winner.revision && winner.withheld;
    char shape[GT_FIELDS_TEXT_SIZE];
    request->code = GT_RPC_NO_WINNER;
    gt_error_set(&request->error, "no winner for %s %s%s%s; %s", asked->op->name,
                 gt_fields_format(&asked->shape, shape), asked->target[0] ? " on " : "",
                 asked->target,
                 withheld ? "it is withheld until tunectl tune has checked it again"
                          : "tunectl tune finds one");
}

void gt_method_get(void *data)
{
    gt_request *request = data;
    subject asked = {0};
    gt_stored_winner winner = {0};
    if (find_key(request, &asked) &&
        (!asked.target[0] ||
         gt_store_get(request->node->store, &asked.key, &winner, &request->error))) {
        if (winner.revision)
            request->result = winner_to_json(&winner, gt_fields_equal(&winner.shape, &asked.shape));
        else
            explain_miss(request, &asked);
    }
    forget(&asked);
}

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
        add_row(rows, winner_to_json(winner, true));
    return true;
}

/* A local GPU's UUID stands for its kind. NULL means every target. */
static const char *target_filter(const gt_devices *devices, const char *name)
{
    for (int i = 0; i < devices->gpu_count; i++)
        if (strcmp(devices->items[i].info.uuid, name) == 0)
            return devices->items[i].info.name;
    return name[0] ? name : NULL;
}

void gt_method_list(void *data)
{
    gt_request *request = data;
    subject asked = {0};
    const char *target;
    cJSON *rows = cJSON_CreateArray();
    set_rows(request, rows,
             (!gt_json_text(request->params, "op", NULL) || find_op(request, &asked)) &&
                 named_target(request, &target) &&
                 gt_store_list(request->node->store, asked.op ? asked.op->name : NULL,
                               target_filter(&request->node->devices, target), add_winner, rows,
                               &request->error));
    forget(&asked);
}

static bool add_duel(void *rows, const gt_stored_duel *duel)
{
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
    add_row(rows, json);
    return true;
}

void gt_method_history(void *data)
{
    gt_request *request = data;
    subject asked = {0};
    cJSON *rows = cJSON_CreateArray();
    set_rows(request, rows,
             find_key(request, &asked) &&
                 (!asked.target[0] || gt_store_history(request->node->store, &asked.key, add_duel,
                                                       rows, &request->error)));
    forget(&asked);
}
