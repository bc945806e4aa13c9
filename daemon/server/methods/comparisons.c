/* compare: stores what `tunectl compare` has measured, for reports. */
#include "daemon/store/comparisons.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/server/methods/methods.h"

enum { MAX_RESULT_BYTES = 32 << 10 };

static bool check(gt_request *request, const cJSON *result, const char *text)
{
    if (!request->call->caller.is_operator && request->node->settings.max_user_jobs == 0)
        return gt_fail(&request->error, "only operators may store results (max_user_jobs is 0)");
    if (strlen(text) > MAX_RESULT_BYTES)
        return gt_request_bad(request, "a result may have at most %d KiB", MAX_RESULT_BYTES >> 10);
    const cJSON *setup = gt_json_get(result, "setup");
    return (gt_json_text(setup, "model", NULL) && gt_json_text(setup, "engine", NULL) &&
            gt_json_text(setup, "target", NULL) && cJSON_IsArray(gt_json_get(result, "loads"))) ||
           gt_request_bad(request, "a result needs \"loads\", and a \"setup\" with \"model\", "
                                   "\"engine\" and \"target\"");
}

void gt_method_compare(void *data)
{
    gt_request *request = data;
    const cJSON *result = gt_json_get(request->params, "result");
    const char *target = gt_json_text(gt_json_get(result, "setup"), "target", "");
    char *text = gt_print_json(cJSON_Duplicate(result, true));
    int64_t id = 0;
    if (check(request, result, text) &&
        gt_store_add_comparison(request->node->store, request->call->caller.uid, target, text, &id,
                                &request->error)) {
        request->result = cJSON_CreateObject();
        gt_put_int(request->result, "comparison", id);
    }
    free(text);
}
