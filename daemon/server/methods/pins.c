/* pin, unpin, rollback and forget. */
#include "daemon/base/json_out.h"
#include "daemon/server/methods/subject.h"

typedef bool change_fn(gt_request *request, const gt_subject *asked);

static bool find_winner(gt_request *request, const gt_subject *asked, gt_stored_winner *winner)
{
    if (!gt_store_winner(request->node->store, &asked->key, winner, &request->error))
        return false;
    if (!winner->revision)
        gt_subject_explain_miss(request, asked);
    return winner->revision != 0;
}

static void change_winner(gt_request *request, change_fn *change)
{
    gt_subject asked = {0};
    gt_stored_winner before;
    gt_stored_winner after;
    if (gt_subject_find(request, &asked) &&
        gt_store_winner(request->node->store, &asked.key, &before, &request->error) &&
        change(request, &asked) && find_winner(request, &asked, &after)) {
        request->result = gt_winner_to_json(&after, true);
        cJSON_AddBoolToObject(request->result, "withheld", after.withheld);
        cJSON_AddBoolToObject(request->result, "changed", after.revision != before.revision);
        gt_request_publish(request);
        if (asked.entry && (after.stale || after.withheld))
            gt_recheck_flagged(request->node, asked.entry, false, request->extra);
    }
    gt_subject_free(&asked);
}

static bool pin(gt_request *request, const gt_subject *asked)
{
    return gt_store_pin(request->node->store, &asked->key, &request->error);
}

static bool unpin(gt_request *request, const gt_subject *asked)
{
    return gt_store_unpin(request->node->store, &asked->key, &request->error);
}

static bool roll_back(gt_request *request, const gt_subject *asked)
{
    bool undo = cJSON_IsTrue(gt_json_get(request->params, "undo"));
    bool found;
    if (!(undo ? gt_store_undo_rollback : gt_store_rollback)(request->node->store, &asked->key,
                                                             &found, &request->error))
        return false;
    gt_stored_winner winner;
    if (found || !find_winner(request, asked, &winner))
        return found;
    if (undo)
        return gt_fail(&request->error, "this winner displaced no other by a rollback, so there is "
                                        "nothing to undo; tunectl history shows its changes");
    return gt_fail(
        &request->error,
        "this shape has no earlier winner to go back to; tunectl history shows its duels");
}

static void run_pin(void *data)
{
    change_winner(data, pin);
}

void gt_method_pin(void *data)
{
    gt_request_offload_with_rechecks(data, run_pin);
}

static void run_unpin(void *data)
{
    change_winner(data, unpin);
}

void gt_method_unpin(void *data)
{
    gt_request_offload_with_rechecks(data, run_unpin);
}

static void run_rollback(void *data)
{
    change_winner(data, roll_back);
}

void gt_method_rollback(void *data)
{
    gt_request_offload_with_rechecks(data, run_rollback);
}

void gt_method_forget(void *data)
{
    gt_request *request = data;
    gt_subject asked = {0};
    gt_stored_winner winner;
    if (gt_subject_find(request, &asked) && find_winner(request, &asked, &winner) &&
        gt_store_forget(asked.store, &asked.key, &request->error)) {
        request->result = gt_winner_to_json(&winner, true);
        gt_request_publish(request);
    }
    gt_subject_free(&asked);
}
