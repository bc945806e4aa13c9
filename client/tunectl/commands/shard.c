#include "client/tunectl/commands/shard.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static bool parse_shard(const char *text, int64_t *index, int64_t *count)
{
    char *copy = gt_format("%s", text);
    char *rest = copy;
    const char *first = strsep(&rest, "/");
    bool ok = rest && gt_parse_int(first, index) && gt_parse_int(rest, count);
    free(copy);
    return ok && *count > 0 && *index >= 0 && *index <= *count;
}

gt_exit gt_shape_request_shard(gt_session *session, gt_shape_request *request)
{
    const char *text = session->arguments->options[GT_OPT_SHARD].text;
    int64_t index = 0, count = 1;
    if (!parse_shard(text, &index, &count))
        return gt_refuse(
            session, "--shard takes I/N, with I from 0 to N-1 or from 1 to N, not '%.80s'", text);
    if (!gt_json_get(request->params, "shapes")->child)
        return GT_EXIT_DONE;
    gt_shape_request whole = {.params = gt_json_copy(request->params), .places = request->places};
    cJSON_DeleteItemFromObject(whole.params, "target");
    cJSON_AddTrueToObject(whole.params, "dry_run");
    cJSON *result = NULL;
    gt_exit status = gt_shape_request_send(session, "tune", &whole, &result);
    const cJSON *shapes = gt_json_get(result, "shapes");
    cJSON *share = gt_must(cJSON_CreateArray());
    /* Counting from 1 gives shard 1 the first shape, and makes shard 0 the same as shard N. */
    int64_t number = 0;
    for (const cJSON *shape = shapes ? shapes->child : NULL; shape; shape = shape->next)
        if (++number % count == index % count)
            cJSON_AddItemToArray(share, gt_json_copy(shape));
    gt_json_set(request->params, "shapes", share);
    request->empty_shard = !share->child;
    cJSON_Delete(request->places);
    request->places = gt_must(cJSON_CreateArray());
    cJSON_Delete(result);
    cJSON_Delete(whole.params);
    return status;
}
