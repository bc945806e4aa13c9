#include "client/tunectl/commands/shape_request.h"

#include <stdlib.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/model_request.h"
#include "client/tunectl/formats/json_file.h"
#include "client/tunectl/formats/shapes_csv.h"
#include "client/tunectl/formats/text_file.h"
#include "client/tunectl/memory.h"
#include "client/tunectl/view/values.h"

static void adopt_rows(const char *path, gt_shapes_file *file, cJSON *shapes, cJSON *places)
{
    const cJSON *line = NULL;
    cJSON_ArrayForEach(line, file->lines)
    {
        char *place = gt_format("%s:%d", path, line->valueint);
        cJSON_AddItemToArray(places, gt_must(cJSON_CreateString(place)));
        cJSON_AddItemToArray(shapes, cJSON_DetachItemFromArray(file->shapes, 0));
        free(place);
    }
}

static bool read_file(gt_session *session, const char *path, const cJSON *op, const cJSON *given,
                      gt_shape_request *request)
{
    char *text = gt_read_text_file(path, GT_SHAPES_FILE_MAX_MIB, &session->error);
    if (!text)
        return false;
    gt_shapes_file file;
    bool ok =
        gt_shapes_csv_parse(path, text, gt_json_get(op, "shape"), given, &file, &session->error);
    if (ok)
        adopt_rows(path, &file, cJSON_GetObjectItem(request->params, "shapes"), request->places);
    char *ignored = gt_value_words(file.ignored);
    if (*ignored)
        gt_complain(&session->err, GT_WARN, "%s: ignoring columns that are not axes of %s: %s",
                    path, gt_json_text(op, "name", ""), ignored);
    free(ignored);
    gt_shapes_file_free(&file);
    free(text);
    return ok;
}

static gt_exit read_files(gt_session *session, const cJSON *given, gt_shape_request *request)
{
    const char *name = session->arguments->words[0];
    const gt_option_value *paths = &session->arguments->options[GT_OPT_SHAPES];
    cJSON *op = NULL;
    gt_exit status = gt_fetch_op(session, name, &op);
    if (gt_text_is(op, "state", "broken"))
        status = gt_refuse(session, "op '%s' is broken: %s", name, gt_json_text(op, "reason", ""));
    for (int i = 0; status == GT_EXIT_DONE && i < paths->count; i++)
        if (!read_file(session, paths->texts[i], op, given, request))
            status = GT_EXIT_BAD_INPUT;
    cJSON_Delete(op);
    return status;
}

gt_exit gt_shape_request_read(gt_session *session, gt_shape_request *request)
{
    const gt_arguments *arguments = session->arguments;
    *request = (gt_shape_request){.params = gt_op_params(arguments),
                                  .places = gt_must(cJSON_CreateArray()),
                                  .skipped = gt_must(cJSON_CreateArray())};
    cJSON *shapes = gt_must(cJSON_AddArrayToObject(request->params, "shapes"));
    cJSON *given =
        gt_axes_parse(arguments->words + 1, arguments->word_count - 1, true, &session->error);
    if (!given)
        return GT_EXIT_BAD_INPUT;
    gt_exit status = GT_EXIT_DONE;
    if (gt_given(arguments, GT_OPT_MODEL) || gt_given(arguments, GT_OPT_TP) ||
        gt_given(arguments, GT_OPT_EP))
        status = gt_model_request_read(session, given, request);
    else if (gt_given(arguments, GT_OPT_SHAPES))
        status = read_files(session, given, request);
    else
        cJSON_AddItemToArray(shapes, gt_json_copy(given));
    cJSON_Delete(given);
    if (status == GT_EXIT_DONE && gt_given(arguments, GT_OPT_SHARD))
        status = gt_shape_request_shard(session, request);
    return status;
}

/* Whether the daemon refuses a dry run of the first `count` entries. If so, it has said why. */
static bool refuses_first(gt_session *session, const gt_shape_request *request, int count)
{
    cJSON *params = gt_op_params(session->arguments);
    cJSON_AddTrueToObject(params, "dry_run");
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
    *request = (gt_shape_request){0};
}
