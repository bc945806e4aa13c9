#include "daemon/server/methods/subject.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/store/identities.h"
#include "daemon/store/imports.h"
#include "schema/ops/manifest_fields.h"
#include "schema/ops/shapes.h"
#include "schema/util/text.h"

typedef struct {
    const char *wanted; /* may be NULL */
    bool has_wanted;
    int count;
    char last[GT_LABEL_SIZE];
    char names[600];
} target_list;

bool gt_subject_find_op(gt_request *request, gt_subject *asked)
{
    const char *name = gt_json_text(request->params, "op", "");
    const gt_entry *entry = asked->entry;
    if (!entry) {
        asked->store = request->node->store;
        entry = gt_catalog_find(&request->node->catalog, name, &request->error);
    }
    if (!entry && !gt_store_load_op(asked->store, name, &asked->stored_op, &request->error))
        return false;
    asked->entry = entry;
    asked->op = entry ? entry->op : asked->stored_op;
    if (!asked->op)
        request->code = GT_RPC_BAD_INPUT;
    return asked->op != NULL;
}

void gt_subject_free(gt_subject *asked)
{
    if (asked->stored_op)
        gt_store_op_free(asked->stored_op);
}

static void note_target(void *context, const char *target)
{
    target_list *list = context;
    gt_append(list->names, sizeof list->names, "%s\"%s\"", list->count++ ? ", " : "", target);
    gt_copy(list->last, sizeof list->last, target);
    list->has_wanted |= list->wanted && strcmp(list->wanted, target) == 0;
}

bool gt_param_target(gt_request *request, const char **name)
{
    *name = gt_json_text(request->params, "target", "");
    return strlen(*name) < GT_LABEL_SIZE ||
           gt_request_bad(request, "a target's name has at most %d bytes", GT_LABEL_SIZE - 1);
}

bool gt_subject_find_target(gt_request *request, gt_subject *asked)
{
    gt_store *store = asked->store;
    const char *name;
    if (!gt_param_target(request, &name) ||
        !gt_store_resolve_target(store, asked->op->name, name, asked->target, NULL,
                                 &request->error))
        return false;
    if (asked->target[0])
        return true;
    target_list stored = {0};
    if (!gt_store_winner_targets(store, asked->op->name, note_target, &stored, &request->error))
        return false;
    gt_copy(asked->target, sizeof asked->target, stored.last);
    return stored.count <= 1 ||
           gt_request_bad(request, "%s has winners for several targets; choose with --target: %s",
                          asked->op->name, stored.names);
}

bool gt_subject_choose_kind(gt_request *request, const gt_subject *asked, gt_job_options *options)
{
    const gt_devices *devices = &request->node->devices;
    char known[600] = "";
    for (const gt_device *device = devices->items; device < devices->items + devices->count;
         device++) {
        char target[GT_LABEL_SIZE];
        if (!gt_store_device_target(request->node->store, asked->op->name, device->info.uuid,
                                    target, &request->error))
            return false;
        if (strcmp(target, asked->target) == 0)
            return gt_copy(options->kind, sizeof options->kind, device->info.name);
        if (!strstr(known, target))
            gt_append(known, sizeof known, "%s\"%s\"", known[0] ? ", " : "; it has ", target);
    }
    return gt_request_bad(request, "this node has no \"%s\" to time %s on%s", asked->target,
                          asked->op->name, known);
}

bool gt_subject_find(gt_request *request, gt_subject *asked)
{
    if (!gt_subject_find_op(request, asked))
        return false;
    if (!gt_shape_read(asked->op, gt_json_get(request->params, "shape"), true, &asked->shape,
                       &request->error)) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    asked->key = (gt_store_key){asked->op->name, asked->target, &asked->shape};
    return gt_subject_find_target(request, asked);
}

cJSON *gt_winner_to_json(const gt_stored_winner *winner, bool exact)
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

bool gt_param_regime(gt_request *request, gt_regime *regime)
{
    int word = (int)*regime;
    if (!gt_field_word(request->params, "regime", gt_regime_words, &word, &request->error)) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    *regime = (gt_regime)word;
    return true;
}

static bool advise_on_range(gt_store *store, const gt_subject *asked, gt_error *advice)
{
    const gt_op *op = asked->op;
    if (op->bucket_axis < 0)
        return false;
    gt_bucket_range range;
    if (!gt_store_served_range(store, &asked->key, &range, NULL) || !range.any)
        return false;
    gt_error_set(advice,
                 "%s is tuned from %" PRId64 " to %" PRId64 ", and tunectl tune extends that",
                 op->axes[op->bucket_axis].name, range.least, range.most);
    return true;
}

static bool advise_on_target(gt_store *store, const gt_subject *asked, gt_error *advice)
{
    target_list all = {.wanted = asked->target};
    if (!gt_store_winner_targets(store, asked->op->name, note_target, &all, NULL) ||
        all.has_wanted || all.count == 0)
        return false;
    gt_error_set(advice, "it has winners only for other targets, which --target chooses: %s",
                 all.names);
    return true;
}

typedef struct {
    const gt_subject *asked;
    bool found;
} partial_search;

static bool note_partial_import(void *context, const gt_stored_import *import)
{
    partial_search *search = context;
    const gt_op *op = search->asked->op;
    gt_shape axes = *import->key.shape;
    if (op->bucket_axis >= 0)
        gt_fields_remove(&axes, op->axes[op->bucket_axis].name);
    search->found = gt_fields_within(&axes, &search->asked->shape);
    return !search->found;
}

static bool advise_on_imports(gt_store *store, const gt_subject *asked, gt_error *advice)
{
    partial_search search = {.asked = asked};
    gt_store_partial_imports(store, asked->op->name, asked->target, note_partial_import, &search,
                             NULL);
    if (search.found)
        gt_error_set(advice, "an imported table fits, but does not say for which model it is: "
                             "import it again with --model or the missing axes");
    return search.found;
}

static void advise(gt_store *store, const gt_subject *asked, gt_error *advice)
{
    gt_stored_winner winner;
    if (gt_store_winner(store, &asked->key, &winner, NULL) && winner.withheld) {
        gt_error_set(advice,
                     winner.broken
                         ? "it failed its check, and is withheld until tunectl tune replaces it"
                         : "it is withheld until it has passed check again, as in tunectl recheck");
    } else if (gt_store_get(store, &asked->key, &winner, NULL) && winner.revision) {
        char shape[GT_FIELDS_TEXT_SIZE];
        gt_error_set(advice, "lookups get that of %s, so name that shape",
                     gt_shape_format(asked->op, &winner.shape, shape));
    } else if (!advise_on_imports(store, asked, advice) &&
               !advise_on_target(store, asked, advice)) {
        advise_on_range(store, asked, advice);
    }
}

void gt_subject_explain_miss(gt_request *request, const gt_subject *asked)
{
    gt_error advice = {"tunectl tune finds one"};
    if (asked->target[0])
        advise(asked->store, asked, &advice);
    char shape[GT_FIELDS_TEXT_SIZE];
    request->code = GT_RPC_NO_WINNER;
    gt_error_set(&request->error, "no winner for %s %s%s%s; %s", asked->op->name,
                 gt_shape_format(asked->op, &asked->shape, shape), asked->target[0] ? " on " : "",
                 asked->target, advice.message);
}

const char *gt_target_filter(const gt_devices *devices, const char *name)
{
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].kind == GT_DEVICE_GPU &&
            strcmp(devices->items[i].info.uuid, name) == 0)
            return devices->items[i].info.name;
    return name[0] ? name : NULL;
}
