#include "client/tunectl/commands/table_request.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/commands/model_request.h"
#include "client/tunectl/io/text_map.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/family.h"
#include "client/tunectl/tables/moe_name.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

char *gt_table_name_find(const char *text)
{
    const char *start = strstr(text, "headdim=");
    const char *end = start ? strstr(start, ".json") : NULL;
    char *mamba = end ? gt_format("%.*s.json", (int)(end - start), start) : NULL;
    if (mamba && gt_family_of_file(mamba))
        return mamba;
    free(mamba);
    return gt_moe_name_find(text);
}

static bool check_words(const gt_arguments *arguments, const cJSON *given, gt_error *error)
{
    static const gt_option_id splitting[] = {GT_OPT_TP, GT_OPT_EP, GT_OPT_SHAPES};
    for (size_t i = 0; i < GT_COUNT(splitting); i++)
        if (gt_given(arguments, splitting[i]))
            return gt_fail(error, "a table's name has each GPU's share already; leave out --%s",
                           gt_options[splitting[i]].name);
    return gt_given(arguments, GT_OPT_MODEL) ||
           (cJSON_GetObjectItem(given, "hidden") && cJSON_GetObjectItem(given, "topk")) ||
           gt_fail(error, "a table's name lacks the hidden size and top-k; add --model PATH, or "
                          "hidden=N topk=N");
}

static bool read_name(const char *table, gt_moe_name *name, gt_error *error)
{
    if (!gt_moe_name_parse(table, name, error))
        return gt_fail(error, "%.200s is not the name of a table: %s", table, error->message);
    if (gt_moe_name_unread(name))
        return gt_fail(error, "%.200s: %s", table, gt_moe_name_unread(name));
    return ((!*name->dtype || strcmp(name->dtype, "fp8_w8a8") == 0) && !*name->backend) ||
           gt_fail(error, "gputune tunes the Triton kernel in bf16, fp16 and fp8_w8a8, not %s",
                   *name->backend ? name->backend : name->dtype);
}

/* Whether the op's tables spell `gpu` as `device`. */
static bool spells(const char *op, const char *gpu, const char *device)
{
    const gt_family *family = gt_family_of_op(op);
    char spelt[GT_DEVICE_NAME_SIZE];
    if (!family)
        return gt_moe_device(gpu, gt_engine_of(op)->sglang, spelt) && strcmp(spelt, device) == 0;
    char *own = gt_family_device(family, gpu);
    bool same = own && strcmp(own, device) == 0;
    free(own);
    return same;
}

/* What is tuned on another kind of GPU would get another name. */
static gt_exit take_device(gt_session *session, const char *device, gt_shape_request *request)
{
    cJSON *gpus = NULL;
    gt_exit status = gt_local_gpus(session, &gpus);
    bool found = !gpus->child || !*device || gt_given(session->arguments, GT_OPT_DRY_RUN);
    for (const cJSON *gpu = gpus->child; gpu; gpu = gpu->next)
        found |= spells(session->arguments->words[0], gpu->valuestring, device);
    if (!found)
        status = gt_refuse(
            session,
            "the table is for %s, but this node's GPU is %s; tune it where the engine runs", device,
            gpus->child->valuestring);
    if (*device && !gt_given(session->arguments, GT_OPT_TARGET))
        request->device = gt_format("%s", device);
    cJSON_Delete(gpus);
    return status;
}

/* Such a name has the whole shape, so --model has nothing to add. */
static gt_exit read_family_name(gt_session *session, const gt_family *family, const char *table,
                                const cJSON *given, gt_shape_request *request)
{
    if (family != gt_family_of_op(session->arguments->words[0]))
        return gt_refuse(session, "this table's name goes with %s", family->op);
    cJSON *shape = gt_must(cJSON_CreateObject());
    cJSON_AddItemToArray(gt_json_group(request->params, "shapes"), shape);
    char *device = family->parse_name(table, shape);
    for (const cJSON *axis = given->child; axis; axis = axis->next)
        gt_override_axis(shape, axis);
    gt_exit status = take_device(session, device, request);
    free(device);
    return status;
}

static bool read_layer(gt_session *session, const gt_engine *engine, const gt_moe_name *name,
                       const cJSON *given, gt_layer *layer)
{
    const char *path = session->arguments->options[GT_OPT_MODEL].text;
    gt_model model = {.layer = {.activation = "silu"}};
    bool ok = (!path || gt_model_read(path, given, false, &model, &session->error)) &&
              gt_moe_name_layer(name, engine->sglang, &model, layer, &session->error);
    if (ok && !layer->dtype)
        layer->dtype = "bf16";
    if (ok && path) {
        gt_print_model_notes(session, &model);
        gt_warn_of_other_weights(session, &model, layer);
    }
    gt_model_free(&model);
    return ok;
}

gt_exit gt_table_request_read(gt_session *session, const char *table, const cJSON *given,
                              gt_shape_request *request)
{
    const gt_family *family = gt_family_of_file(table);
    if (family)
        return read_family_name(session, family, table, given, request);
    const gt_engine *engine = gt_engine_of(session->arguments->words[0]);
    if (!engine)
        return gt_refuse(session, "a table's name goes with %s or %s", gt_vllm->op, gt_sglang->op);
    gt_moe_name name;
    gt_layer layer;
    if (!read_name(table, &name, &session->error) ||
        !check_words(session->arguments, given, &session->error) ||
        !read_layer(session, engine, &name, given, &layer))
        return GT_EXIT_BAD_INPUT;
    cJSON *op = NULL;
    gt_exit status = take_device(session, name.device, request);
    if (status == GT_EXIT_DONE)
        status = gt_fetch_op(session, session->arguments->words[0], &op);
    if (status == GT_EXIT_DONE)
        cJSON_AddItemToArray(gt_json_group(request->params, "shapes"),
                             gt_layer_shape(&layer, op, given));
    cJSON_Delete(op);
    return status;
}

/* The caller frees it. NULL if no name can hold the device. */
static char *table_name(const char *op, const cJSON *shape, const char *device)
{
    if (gt_family_of_op(op))
        return gt_family_file_name(gt_family_of_op(op), shape, device);
    bool sglang = gt_engine_of(op)->sglang;
    gt_moe_name name;
    return gt_moe_name_of(shape, device, sglang, &name) ? gt_moe_name_print(&name, sglang) : NULL;
}

gt_exit gt_list_tables(gt_session *session, const gt_shape_request *request, cJSON *result)
{
    const char *op = session->arguments->words[0];
    const gt_engine *engine = gt_engine_of(op);
    if (!engine && !gt_family_of_op(op))
        return GT_EXIT_DONE;
    cJSON *gpus = NULL;
    gt_exit status = gt_local_gpus(session, &gpus);
    const char *device = request->device ? request->device : gt_device_in_mind(session, gpus);
    cJSON *files = gt_json_group(result, "files");
    gt_text_map listed = {0};
    for (const cJSON *shape = gt_json_get(result, "shapes")->child; shape; shape = shape->next) {
        char *file = table_name(op, shape, device);
        if (!file)
            break;
        void **seen = gt_text_map_slot(&listed, gt_format("%s", file));
        if (!*seen)
            cJSON_AddItemToArray(files, gt_must(cJSON_CreateString(file)));
        if (!*seen && engine && strcmp(op, engine->pair_op) == 0) {
            char *down = gt_moe_down_path(file);
            cJSON_AddItemToArray(files, gt_must(cJSON_CreateString(down)));
            free(down);
        }
        *seen = files;
        free(file);
    }
    gt_text_map_free(&listed);
    cJSON_Delete(gpus);
    return status;
}
