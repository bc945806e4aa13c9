/* get: on a thread and a connection of its own, so that it never waits for an import or a job's
 * writes. Whatever is out of the ordinary goes to the store's thread instead. */
#include "daemon/queue/reload.h"
#include "daemon/server/methods/subject.h"
#include "schema/util/json.h"

static bool find_winner(const gt_subject *asked, gt_stored_winner *winner, gt_error *error)
{
    gt_shape wider = asked->shape;
    gt_store_key key = asked->key;
    key.shape = &wider;
    bool ok = gt_store_get(asked->store, &key, winner, error);
    for (int i = 0; ok && !winner->revision && i < asked->op->axis_count; i++) {
        const gt_axis *axis = &asked->op->axes[i];
        if (axis->default_fits_all)
            ok = gt_fields_set(&wider, axis->name, axis->default_value, error) &&
                 gt_store_get(asked->store, &key, winner, error);
    }
    return ok;
}

static void get(gt_request *request, gt_subject *asked)
{
    gt_stored_winner winner = {0};
    if (gt_subject_find(request, asked) &&
        (!asked->target[0] || find_winner(asked, &winner, &request->error))) {
        if (winner.revision)
            request->result =
                gt_winner_to_json(&winner, gt_fields_equal(&winner.shape, &asked->shape));
        else
            gt_subject_explain_miss(request, asked);
    }
    gt_subject_free(asked);
}

static void get_from_store(void *data)
{
    gt_request *request = data;
    if (!request->call->abandoned)
        get(request, &(gt_subject){0});
}

static void get_from_reader(void *data)
{
    gt_request *request = data;
    gt_store *reader = request->call->abandoned ? NULL : gt_node_reader(request->node);
    if (!reader)
        return;
    get(request, &(gt_subject){.store = reader, .entry = request->extra});
    gt_store_renew_reader(reader, NULL);
}

/* The store's own connection reports damage, and may still read a file that was deleted. */
static void finish_or_ask_store(void *data)
{
    gt_request *request = data;
    if (request->result || request->code != GT_RPC_FAILED)
        gt_request_finish(request);
    else
        gt_request_offload(request, get_from_store, gt_request_finish);
}

void gt_method_get(void *data)
{
    gt_request *request = data;
    gt_node *node = request->node;
    /* Looked up here, since a reload changes the catalog without waiting for the reader. */
    request->extra = gt_catalog_find(&node->catalog, gt_json_text(request->params, "op", ""), NULL);
    if (!request->extra || gt_reload_pending() || node->database_lost)
        gt_request_offload(request, get_from_store, gt_request_finish);
    else
        gt_store_turns_post(&request->server->reader_turns, node->reader_thread,
                            request->call->caller.uid, get_from_reader, finish_or_ask_store,
                            request);
}
