#include "daemon/server/methods/request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/util.h"
#include "daemon/node/publish.h"
#include "schema/util/json.h"

bool gt_param_absent(const cJSON *item)
{
    return !item || cJSON_IsNull(item);
}

bool gt_param_int(gt_request *request, const char *name, int64_t least, int64_t most,
                  int64_t *value)
{
    const cJSON *item = gt_json_get(request->params, name);
    return gt_param_absent(item) ||
           (gt_json_int(item, value) && *value >= least && *value <= most) ||
           gt_request_bad(request, "%s must be an integer from %" PRId64 " to %" PRId64, name,
                          least, most);
}

bool gt_param_seconds(gt_request *request, const char *name, double least, double most,
                      double *value)
{
    const cJSON *item = gt_json_get(request->params, name);
    if (gt_param_absent(item))
        return true;
    *value = item->valuedouble;
    return (*value >= least && *value <= most) ||
           gt_request_bad(request, "%s must be from %g to %.0f seconds", name, least, most);
}

bool gt_param_budget(gt_request *request, double *seconds)
{
    return gt_param_seconds(request, "budget", 0.001, 1e9, seconds);
}

void gt_request_finish(void *data)
{
    gt_request *request = data;
    request->call->answer(request->call, request->result, request->code, request->error.message);
    free(request);
}

void gt_request_offload(gt_request *request, gt_task_fn *work, gt_task_fn *done)
{
    gt_store_turns_post(&request->server->store_turns, request->node->store_thread,
                        request->call->caller.uid, work, done, request);
}

void gt_request_publish(gt_request *request)
{
    if (!gt_node_publish(request->node))
        cJSON_AddTrueToObject(request->result, "unpublished");
}

static void adopt_and_finish(void *data)
{
    gt_request *request = data;
    gt_queue_adopt(request->server->queue, request->extra);
    free(request->extra);
    gt_request_finish(request);
}

void gt_request_offload_with_rechecks(gt_request *request, gt_task_fn *work)
{
    request->extra = gt_alloc(sizeof(gt_rechecks));
    gt_request_offload(request, work, adopt_and_finish);
}
