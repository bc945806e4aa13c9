#include "client/tunectl/model/model_fields.h"

#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "schema/util/text.h"

const char gt_model_in_group[] = "in quantization_config (compressed-tensors), ";

const char *const gt_model_expert_counts[] = {"num_local_experts",
                                              "n_routed_experts",
                                              "num_experts",
                                              "moe_num_experts",
                                              "num_routed_experts",
                                              "n_experts",
                                              "moe_num_primary_experts",
                                              NULL};

static void add_scopes(gt_model_reader *reader, const cJSON *object)
{
    const char *const *inner = WORDS("thinker_config", "text_config", "llm_config",
                                     "language_config", "ffn_config", "moe");
    for (; *inner; inner++)
        if (cJSON_IsObject(gt_json_get(object, *inner)))
            add_scopes(reader, gt_json_get(object, *inner));
    if (reader->scope_count < GT_MODEL_MAX_SCOPES)
        reader->scopes[reader->scope_count++] = object;
}

bool gt_model_reader_open(gt_model_reader *reader, const char *name)
{
    reader->path = gt_model_locate(name, reader->error);
    if (!reader->path ||
        !gt_json_file_read(reader->path, GT_MODEL_MAX_MIB, &reader->file, reader->error))
        return false;
    add_scopes(reader, reader->file.root);
    return true;
}

void gt_model_reader_close(gt_model_reader *reader)
{
    gt_json_file_free(&reader->file);
    free(reader->path);
}

const cJSON *gt_model_stated(const cJSON *scope, const char *name)
{
    const cJSON *item = gt_json_get(scope, name);
    return cJSON_IsNull(item) ? NULL : item;
}

const cJSON *gt_model_field(const gt_model_reader *reader, const char *name)
{
    for (int i = 0; i < reader->scope_count; i++)
        if (gt_model_stated(reader->scopes[i], name))
            return gt_model_stated(reader->scopes[i], name);
    return NULL;
}

const char *gt_model_text(const gt_model_reader *reader, const char *name)
{
    const char *text = cJSON_GetStringValue(gt_model_field(reader, name));
    return text ? text : "";
}

bool gt_model_count(const cJSON *item, int64_t *value)
{
    if (cJSON_IsString(item))
        return gt_parse_int(item->valuestring, value) && *value >= 0;
    if (!cJSON_IsArray(item))
        return gt_json_int(item, value) && *value >= 0;
    for (const cJSON *layer = item->child; layer; layer = layer->next)
        if (!cJSON_Compare(layer, item->child, true))
            return false;
    return item->child && gt_model_count(item->child, value);
}

bool gt_model_is_text(const cJSON *item, const char *text)
{
    return item && cJSON_IsString(item) && gt_equal_nocase(item->valuestring, text);
}

bool gt_model_is_any(const cJSON *item, const char *const *texts)
{
    while (*texts && !gt_model_is_text(item, *texts))
        texts++;
    return *texts;
}

/* No other type is advised: the engine would not use its results for this checkpoint. */
bool gt_model_unsupported(const gt_model_reader *reader, const gt_json_file *file,
                          const char *prefix, const cJSON *item, const char *reason)
{
    gt_error *error = &reader->model->foreign_weights;
    char *value = gt_value_words(item);
    gt_error_set(error, "%s%s is '%.60s', which gputune does not tune%s%s", prefix, item->string,
                 value, reason ? ": " : "", reason ? reason : "");
    gt_json_file_locate(file, item, error);
    free(value);
    return gt_fail(reader->error, "%s; use %s", error->message,
                   reason ? "another checkpoint"
                          : "a checkpoint whose experts are bf16, fp16, fp8 w8a8, mxfp4, nvfp4, "
                            "or int4 from compressed-tensors, GPTQ or AWQ");
}
