#include "client/tunectl/commands/shape_request.h"

#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"

cJSON *gt_dry_run_params(const char *op)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(params, "op", op);
    cJSON_AddTrueToObject(params, "dry_run");
    return params;
}

/* Whether the daemon refuses a dry run of the first `count` entries. If so, it has said why. */
static bool refuses_first(gt_session *session, const gt_shape_request *request, int count)
{
    cJSON *params = gt_dry_run_params(session->arguments->words[0]);
    cJSON *first = gt_must(cJSON_AddArrayToObject(params, "shapes"));
    const cJSON *shape = gt_json_get(request->params, "shapes")->child;
    for (; shape && count > 0; shape = shape->next, count--)
        cJSON_AddItemToArray(first, gt_must(cJSON_CreateObjectReference(shape->child)));
    cJSON *result = NULL;
    gt_exit status = gt_call(session, "tune", params, &result);
    cJSON_Delete(result);
    cJSON_Delete(params);
    return status == GT_EXIT_BAD_INPUT;
}

/* Only the daemon can judge a shape, and it knows no lines: so bisect for the first bad row. */
static void name_refused_row(gt_session *session, const gt_shape_request *request)
{
    int total = cJSON_GetArraySize(request->places);
    int accepted = 0;
    int refused = total + 1;
    while (refused - accepted > 1) {
        int count = (accepted + refused) / 2;
        if (refuses_first(session, request, count))
            refused = count;
        else
            accepted = count;
    }
    if (refused <= total)
        gt_error_set(&session->error, "%s: %s",
                     cJSON_GetStringValue(cJSON_GetArrayItem(request->places, refused - 1)),
                     session->error.message);
}

/* Every split of the model was skipped, or there are more shards than shapes. */
static gt_exit answer_empty(gt_session *session, const gt_shape_request *request, cJSON **result)
{
    if (request->empty_shard || gt_flag(request->params, "dry_run")) {
        *result = gt_must(cJSON_CreateObject());
        gt_json_group(*result, "shapes");
        gt_json_group(*result, "skipped");
        return GT_EXIT_DONE;
    }
    char *reasons = gt_format("%s", "");
    for (const cJSON *entry = request->skipped->child; entry; entry = entry->next)
        gt_extend(&reasons, "; ", "%s", gt_json_text(entry, "why", ""));
    gt_error_set(&session->error, "every shape is skipped: %s", reasons);
    free(reasons);
    return GT_EXIT_BAD_INPUT;
}

gt_exit gt_shape_request_send(gt_session *session, const char *method,
                              const gt_shape_request *request, cJSON **result)
{
    gt_exit status = gt_json_get(request->params, "shapes")->child
                         ? gt_call(session, method, request->params, result)
                         : answer_empty(session, request, result);
    if (status == GT_EXIT_BAD_INPUT)
        name_refused_row(session, request);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, request->skipped)
    {
        if (status == GT_EXIT_DONE)
            cJSON_AddItemToArray(gt_json_group(*result, "skipped"), gt_json_copy(entry));
    }
    return status;
}

void gt_shape_request_free(gt_shape_request *request)
{
    cJSON_Delete(request->params);
    cJSON_Delete(request->places);
    cJSON_Delete(request->skipped);
    free(request->device);
    *request = (gt_shape_request){0};
}
