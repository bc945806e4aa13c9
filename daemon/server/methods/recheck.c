/* recheck, and regime, which gives cause for one. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/node/publish.h"
#include "daemon/server/methods/subject.h"
#include "daemon/store/identities.h"
#include "schema/ops/manifest_fields.h"

static void put_jobs(cJSON *result, const gt_rechecks *made)
{
    cJSON *jobs = cJSON_AddArrayToObject(result, "jobs");
    for (int i = 0; i < made->count; i++) {
        cJSON *job = cJSON_CreateObject();
        gt_put_int(job, "job", made->items[i].intake.id);
        gt_put_text(job, "op", made->items[i].entry->name);
        gt_put_int(job, "shapes", made->items[i].shape_count);
        cJSON_AddBoolToObject(job, "shared", made->items[i].intake.shared);
        cJSON_AddItemToArray(jobs, job);
    }
    gt_put_int(result, "skipped", made->unfit);
}

static gt_entry *find_entry(gt_request *request, const char *name)
{
    gt_entry *entry = gt_catalog_find(&request->node->catalog, name, &request->error);
    if (!entry)
        request->code = GT_RPC_BAD_INPUT;
    return entry;
}

static void recheck(void *data)
{
    gt_request *request = data;
    gt_node *node = request->node;
    const char *name = gt_json_text(request->params, "op", NULL);
    const gt_entry *only = name ? find_entry(request, name) : NULL;
    gt_job_options least = {.gpus = 1};
    if (name && !(only && gt_intake_can_start(node, only, &least, &request->error)))
        return;
    bool share = cJSON_IsTrue(gt_json_get(request->params, "share"));
    for (int i = 0; i < node->catalog.count; i++) {
        const gt_entry *entry = node->catalog.entries[i];
        if (entry->op && (!only || entry == only) &&
            !gt_recheck_all(node, entry, share, &request->call->caller, request->extra,
                            &request->error))
            return;
    }
    request->result = cJSON_CreateObject();
    put_jobs(request->result, request->extra);
}

void gt_method_recheck(void *data)
{
    gt_request_offload_with_rechecks(data, recheck);
}

typedef struct {
    const char *op;
    int64_t id;
} job_search;

static bool find_job(void *context, const gt_stored_job *job)
{
    job_search *search = context;
    if (strcmp(job->op, search->op) == 0)
        search->id = job->id;
    return search->id == 0;
}

/* With no job of the op pending, no other thread reads its regime, and no job spans two. */
static bool change_regime(gt_node *node, gt_op *op, gt_regime regime, gt_error *error)
{
    job_search search = {.op = op->name};
    if (regime != op->regime && !gt_store_jobs(node->store, 0, find_job, &search, error))
        return false;
    if (search.id)
        return gt_fail(error, "job %" PRId64 " of %s is pending; wait for it or cancel it first",
                       search.id, op->name);
    gt_op changed = *op;
    changed.regime = regime;
    if (!gt_store_begin(node->store, error) ||
        !gt_store_end(node->store,
                      gt_store_choose_regime(node->store, op->name, regime, error) &&
                          gt_store_define_op(node->store, &changed, error),
                      error))
        return false;
    if (op->regime != regime)
        op->regime = regime;
    gt_node_publish(node);
    return true;
}

static void choose_regime(void *data)
{
    gt_request *request = data;
    gt_entry *entry = find_entry(request, gt_json_text(request->params, "op", ""));
    if (!entry)
        return;
    gt_regime regime = entry->op->regime;
    if (gt_json_text(request->params, "regime", NULL)) {
        if (!gt_param_regime(request, &regime) ||
            !change_regime(request->node, entry->op, regime, &request->error))
            return;
        gt_recheck_flagged(request->node, entry, false, request->extra);
    }
    request->result = cJSON_CreateObject();
    gt_put_text(request->result, "op", entry->name);
    gt_put_text(request->result, "regime", gt_regime_words[regime]);
    put_jobs(request->result, request->extra);
}

void gt_method_regime(void *data)
{
    gt_request_offload_with_rechecks(data, choose_regime);
}
