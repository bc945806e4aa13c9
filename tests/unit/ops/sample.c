#include "tests/unit/ops/sample.h"

#include <stdlib.h>

#include "schema/util/json.h"
#include "tests/unit/support.h"

static const char sample[] =
    "{`name`: `my_op`, `runner`: [`./run.py`, `-v`],"
    " `shape`: {`tokens`: {`match`: `ceil`, `sweep`: [1, 16], `max`: 100000},"
    "           `Hidden`: {},"
    "           `dtype`: {`values`: [`bfloat16`, `fp16`], `default`: `BF16`},"
    "           `causal`: {`values`: [false, true], `default`: false}},"
    " `params`: {`block`: {`values`: [64, 16, 32], `grow`: `double`, `min`: 8, `max`: 256},"
    "            `order`: {`values`: [`row`, `it's`], `group`: `walk`, `runtime`: true},"
    "            `in`: {`values`: [0, 1, 2]},"
    "            `Select`: {`values`: [true, false]}},"
    " `constraints`: [`hidden % 8 == 0`, `hidden % block == 0`],"
    " `memory_bytes`: `2 * tokens * hidden`}";

cJSON *sample_json(const char *text)
{
    char *copy = strdup(text);
    for (char *c = strchr(copy, '`'); c; c = strchr(c, '`'))
        *c = '"';
    gt_error error = {0};
    cJSON *json = gt_json_parse(copy, strlen(copy), &error);
    free(copy);
    ck_assert_msg(json, "%s: %s", text, error.message);
    return json;
}

gt_op *sample_op(const char *changes, gt_error *error)
{
    cJSON *manifest = sample_json(sample);
    cJSON *changed = sample_json(changes);
    for (const cJSON *item = changed->child; item; item = item->next) {
        cJSON_DeleteItemFromObjectCaseSensitive(manifest, item->string);
        if (!cJSON_IsNull(item))
            cJSON_AddItemToObject(manifest, item->string, cJSON_Duplicate(item, true));
    }
    char *text = cJSON_Print(manifest);
    gt_op *op = gt_manifest_parse(text, strlen(text), "/ops/my_op", error);
    cJSON_free(text);
    cJSON_Delete(changed);
    cJSON_Delete(manifest);
    return op;
}
