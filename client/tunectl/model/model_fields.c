#include "client/tunectl/model/model_fields.h"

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
