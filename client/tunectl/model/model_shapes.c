#include "client/tunectl/model/model_shapes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/json_file.h"
#include "client/tunectl/io/values.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const cJSON *axis_of(const cJSON *op, const char *name)
{
    return gt_json_get(gt_json_get(op, "shape"), name);
}

static void note_once(const gt_model *model, const char *text)
{
    const cJSON *note = NULL;
    cJSON_ArrayForEach(note, model->notes)
    {
        if (strcmp(note->valuestring, text) == 0)
            return;
    }
    cJSON_AddItemToArray(model->notes, gt_must(cJSON_CreateString(text)));
}

bool gt_model_fuses_shared_expert(const gt_model *model)
{
    const char *name = model->architecture;
    bool deepseek = strncmp(name, "DeepseekV3", 10) == 0 && model->experts == 256;
    return model->shared_experts == 1 && (deepseek || strcmp(name, "Glm4MoeForCausalLM") == 0);
}

/* An op that moves tokens between ranks, and so never sees the weights. */
static bool communicates(const cJSON *op)
{
    return axis_of(op, "ep_size") != NULL;
}

bool gt_model_suits(const gt_model *model, const cJSON *op, const cJSON *given, gt_error *error)
{
    const char *name = gt_json_text(op, "name", "");
    if (!axis_of(op, "experts") || !axis_of(op, "hidden"))
        return gt_fail(error,
                       "--model gives the shapes of an expert layer, and %s has no axes experts "
                       "and hidden; it goes with ops such as fused_moe, vllm_moe and sglang_moe",
                       name);
    const cJSON *values = gt_json_get(axis_of(op, "dtype"), "values");
    if (!values || !model->dtype || communicates(op) || cJSON_GetObjectItem(given, "dtype"))
        return true;
    for (const cJSON *value = values->child; value; value = value->next)
        if (cJSON_IsString(value) && strcmp(value->valuestring, model->dtype) == 0)
            return true;
    return gt_fail(error,
                   "the model's %s makes its experts %s, which %s does not support; add dtype=%s "
                   "to tune that instead",
                   gt_dtype_find(model->dtype)->bits == 8 ? "quantization_config" : "dtype",
                   model->dtype, name, cJSON_GetStringValue(values->child));
}

/* The one number that the command line gives for the axis, or else `fallback`. */
static int64_t given_or(const cJSON *given, const char *axis, int64_t fallback)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(given, axis));
    int64_t value = 0;
    return text && gt_parse_int(text, &value) ? value : fallback;
}

static bool keeps_block_scales(const gt_model *model, const cJSON *given)
{
    const cJSON *asked = cJSON_GetObjectItem(given, "dtype");
    if (!asked || !model->dtype)
        return !asked;
    return cJSON_IsString(asked) &&
           gt_dtype_find(asked->valuestring) == gt_dtype_find(model->dtype);
}

static bool divide(int64_t *size, const char *what, gt_split split, gt_error *why)
{
    if (*size % split.ways != 0)
        return gt_fail(why, "the %s %" PRId64 " does not divide by %s %" PRId64, what, *size,
                       split.kind, split.ways);
    *size /= split.ways;
    return true;
}

static bool fills_blocks(int64_t size, const char *what, const gt_model *part, gt_error *why)
{
    if (part->block_n <= 0 || part->block_k <= 0 ||
        (size % part->block_n == 0 && size % part->block_k == 0))
        return true;
    return gt_fail(why,
                   "each GPU's %s size %" PRId64 " does not divide by the block shape [%" PRId64
                   ", %" PRId64 "] (weight_block_size)",
                   what, size, part->block_n, part->block_k);
}

/* Narrows `part`, a copy of the model, to one GPU's share. */
static bool take_share(gt_model *part, const cJSON *op, const cJSON *given, gt_split split,
                       gt_error *why)
{
    bool by_expert = strcmp(split.kind, "ep") == 0;
    if (communicates(op))
        return divide(&(int64_t){part->experts}, "number of experts", split, why);
    if (!(by_expert ? divide(&part->experts, "number of experts", split, why)
                    : divide(&part->intermediate, "intermediate size", split, why)) ||
        !fills_blocks(given_or(given, "intermediate", part->intermediate), "intermediate", part,
                      why))
        return false;
    if (by_expert && part->experts && part->topk > part->experts) {
        note_once(part, "under ep a GPU has fewer experts than top-k, so topk is cut to match");
        part->topk = part->experts;
    }
    if (!gt_text_is(op, "name", "sglang_moe") || by_expert || !part->experts)
        return true;
    if (gt_model_fuses_shared_expert(part)) {
        note_once(part, "SGLang fuses this model's shared expert, which adds 1 to experts and "
                        "topk; if you disable that, give experts=N topk=N");
        part->experts++;
        part->topk++;
    } else if (part->shared_experts) {
        note_once(part, "the shared experts are not counted; if SGLang's log says that it fuses "
                        "them, give experts=N topk=N with them added");
    }
    return true;
}

static void put_axis(cJSON *shape, const cJSON *op, const cJSON *given, const char *name,
                     cJSON *value)
{
    if (axis_of(op, name) && !cJSON_GetObjectItem(given, name))
        gt_json_set(shape, name, value);
    else
        cJSON_Delete(value);
}

cJSON *gt_model_shape(const gt_model *model, const cJSON *op, const cJSON *given, gt_split split,
                      gt_error *why)
{
    gt_model part = *model;
    bool scaled = keeps_block_scales(model, given) && axis_of(op, "block_n");
    part.block_n = given_or(given, "block_n", scaled ? model->block_n : 0);
    part.block_k = given_or(given, "block_k", scaled ? model->block_k : 0);
    why->message[0] = '\0';
    if (!take_share(&part, op, given, split, why)) {
        part.experts = model->experts;
        part.intermediate = model->intermediate;
    }
    cJSON *shape = gt_must(cJSON_CreateObject());
    put_axis(shape, op, given, "experts", gt_json_from_int(part.experts));
    put_axis(shape, op, given, "topk", gt_json_from_int(part.topk));
    put_axis(shape, op, given, "hidden", gt_json_from_int(part.hidden));
    put_axis(shape, op, given, "intermediate", gt_json_from_int(part.intermediate));
    if (part.dtype && !communicates(op))
        put_axis(shape, op, given, "dtype", gt_must(cJSON_CreateString(part.dtype)));
    if (part.block_n) {
        put_axis(shape, op, given, "block_n", gt_json_from_int(part.block_n));
        put_axis(shape, op, given, "block_k", gt_json_from_int(part.block_k));
    }
    if (split.ways > 1)
        put_axis(shape, op, given, "ep_size", gt_json_from_int(split.ways));
    for (const cJSON *axis = given->child; axis; axis = axis->next)
        gt_json_set(shape, axis->string, gt_json_copy(axis));
    return shape;
}

static bool names_any(const char *device, const char *first, const char *second, const char *third)
{
    return strstr(device, first) || strstr(device, second) || strstr(device, third);
}

/* From the order of back ends in vLLM 0.35 and SGLang 1.0. */
const char *gt_backend_warning(const char *op, const cJSON *shape, gt_split split,
                               const char *device)
{
    bool vllm = strcmp(op, "vllm_moe") == 0;
    if (!vllm && strcmp(op, "sglang_moe") != 0)
        return NULL;
    const gt_dtype *dtype = gt_dtype_find(gt_json_text(shape, "dtype", "bf16"));
    bool fp8 = dtype && dtype->bits == 8;
    bool hopper = names_any(device, "H100", "H20", "H800");
    if (names_any(device, "B100", "B200", "B300"))
        return "on Blackwell GPUs it prefers FlashInfer";
    if (strstr(device, "AMD"))
        return "on AMD GPUs it prefers AITER where that is enabled";
    if (strcmp(split.kind, "ep") == 0 && split.ways > 1)
        return "with expert parallelism it often prefers DeepGEMM or FlashInfer";
    if (fp8 && !(vllm && hopper && gt_json_get(shape, "block_n")))
        return "for fp8 it may prefer DeepGEMM, FlashInfer or CUTLASS";
    if (vllm && hopper && !fp8)
        return "on Hopper GPUs recent releases prefer FlashInfer where that is installed";
    return NULL;
}
