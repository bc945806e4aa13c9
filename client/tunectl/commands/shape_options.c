#include "client/tunectl/commands/shape_options.h"

#include <stdlib.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/model_request.h"
#include "client/tunectl/commands/shard.h"
#include "client/tunectl/commands/table_request.h"
#include "client/tunectl/io/shapes_csv.h"
#include "client/tunectl/io/text_file.h"
#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"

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

/* Without any axes, those that the manifest lists. */
static gt_exit add_plain_shapes(gt_session *session, const cJSON *given, cJSON *shapes)
{
    cJSON *op = NULL;
    gt_exit status =
        given->child ? GT_EXIT_DONE : gt_fetch_op(session, session->arguments->words[0], &op);
    const cJSON *shape = NULL;
    cJSON_ArrayForEach(shape, gt_json_get(op, "listed_shapes"))
    {
        cJSON_AddItemToArray(shapes, gt_json_copy(shape));
    }
    if (!shapes->child)
        cJSON_AddItemToArray(shapes, gt_json_copy(given));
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
    char *table = arguments->word_count > 1 ? gt_table_name_find(arguments->words[1]) : NULL;
    int first = table ? 2 : 1;
    cJSON *given = gt_axes_parse(arguments->words + first, arguments->word_count - first, true,
                                 &session->error);
    gt_exit status = GT_EXIT_DONE;
    if (!given)
        status = GT_EXIT_BAD_INPUT;
    else if (table)
        status = gt_table_request_read(session, table, given, request);
    else if (gt_given(arguments, GT_OPT_MODEL) || gt_given(arguments, GT_OPT_TP) ||
             gt_given(arguments, GT_OPT_EP))
        status = gt_model_request_read(session, given, request);
    else if (gt_given(arguments, GT_OPT_SHAPES))
        status = read_files(session, given, request);
    else
        status = add_plain_shapes(session, given, shapes);
    cJSON_Delete(given);
    free(table);
    if (status == GT_EXIT_DONE && gt_given(arguments, GT_OPT_SHARD))
        status = gt_shape_request_shard(session, request);
    return status;
}
