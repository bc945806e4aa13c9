#include "client/tunectl/model/layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { QUANT_NAME_SIZE = 32 };

static const char *const QUANT_NAMES[] = {[GT_QUANT_NONE] = "none",
                                          [GT_QUANT_TENSOR] = "fp8_tensor",
                                          [GT_QUANT_STATIC] = "fp8_static",
                                          [GT_QUANT_CHANNEL] = "fp8_channel",
                                          [GT_QUANT_BLOCK] = "fp8_block",
                                          [GT_QUANT_MXFP4] = "mxfp4",
                                          [GT_QUANT_NVFP4] = "nvfp4",
                                          [GT_QUANT_INT4_GROUP32] = "int4_group32",
                                          [GT_QUANT_INT4_GROUP64] = "int4_group64",
                                          [GT_QUANT_INT4_GROUP128] = "int4_group128"};

int64_t gt_quant_group(gt_quant quant)
{
    static const int64_t groups[] = {[GT_QUANT_MXFP4] = 32,
                                     [GT_QUANT_NVFP4] = 16,
                                     [GT_QUANT_INT4_GROUP32] = 32,
                                     [GT_QUANT_INT4_GROUP64] = 64,
                                     [GT_QUANT_INT4_GROUP128] = 128};
    return groups[quant];
}

int64_t gt_quant_multiple(gt_quant quant)
{
    return quant == GT_QUANT_INT4_GROUP128 ? 128 : 64;
}

gt_quant gt_quant_int4(int64_t group)
{
    for (gt_quant quant = GT_QUANT_INT4_GROUP32; quant <= GT_QUANT_INT4_GROUP128; quant++)
        if (gt_quant_group(quant) == group)
            return quant;
    return GT_QUANT_NONE;
}

static bool is_fp8(gt_quant quant)
{
    return quant && !gt_quant_group(quant);
}

static const cJSON *axis_of(const cJSON *op, const char *name)
{
    return gt_json_get(gt_json_get(op, "shape"), name);
}

bool gt_op_communicates(const cJSON *op)
{
    return axis_of(op, "ep_size") != NULL;
}

/* The one word that the command line gives for the axis, or "". */
static const char *given_text(const cJSON *given, const char *axis)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(given, axis));
    return text ? text : "";
}

static int64_t given_or(const cJSON *given, const char *axis, int64_t fallback)
{
    int64_t value = 0;
    return gt_parse_int(given_text(given, axis), &value) ? value : fallback;
}

static bool gives_fp8(const cJSON *given)
{
    return gt_dtype_find(given_text(given, "dtype")) == gt_dtype_find("fp8");
}

static void override_quant(gt_layer *layer, const char *name)
{
    for (size_t quant = 0; quant < GT_COUNT(QUANT_NAMES); quant++) {
        size_t length = strlen(QUANT_NAMES[quant]);
        if (strncasecmp(name, QUANT_NAMES[quant], length) != 0)
            continue;
        layer->quant = (gt_quant)quant;
        layer->block_n = 0;
        gt_parse_int(name + length, &layer->block_n);
        layer->block_k = layer->block_n;
    }
}

void gt_layer_override(gt_layer *layer, const cJSON *given)
{
    if (gives_fp8(given) && !is_fp8(layer->quant))
        layer->quant = GT_QUANT_TENSOR;
    else if (!gives_fp8(given) && cJSON_GetObjectItem(given, "dtype"))
        override_quant(layer, "none");
    override_quant(layer, given_text(given, "quant"));
    layer->block_n = given_or(given, "block_n", layer->block_n);
    layer->block_k = given_or(given, "block_k", layer->block_k);
    if (is_fp8(layer->quant) && layer->block_n > 0 && layer->block_k > 0)
        layer->quant = GT_QUANT_BLOCK;
    else if (layer->quant == GT_QUANT_BLOCK)
        override_quant(layer, "fp8_tensor");
    layer->e8m0 &= layer->quant == GT_QUANT_BLOCK;
    layer->zero_points &= layer->quant >= GT_QUANT_INT4_GROUP32;
    layer->hidden = given_or(given, "hidden", layer->hidden);
    layer->intermediate = given_or(given, "intermediate", layer->intermediate);
}

const char *gt_layer_weights(const gt_layer *layer)
{
    if (gt_quant_group(layer->quant))
        return QUANT_NAMES[layer->quant];
    if (layer->quant == GT_QUANT_BLOCK)
        return "fp8 with block scales";
    if (layer->quant == GT_QUANT_CHANNEL)
        return "fp8 with a scale per channel";
    return layer->quant ? "fp8 with a scale per tensor" : layer->dtype;
}

static const char *quant_name(const gt_layer *layer, char name[QUANT_NAME_SIZE])
{
    gt_copy(name, QUANT_NAME_SIZE, QUANT_NAMES[layer->quant]);
    if (layer->quant == GT_QUANT_BLOCK)
        gt_append(name, QUANT_NAME_SIZE, "%" PRId64, layer->block_n);
    if (layer->block_n != layer->block_k)
        gt_append(name, QUANT_NAME_SIZE, "x%" PRId64, layer->block_k);
    return name;
}

/* An op without the axis `quant` has the weights' type in `dtype`. */
static const char *dtype_in(const gt_layer *layer, const cJSON *op)
{
    return is_fp8(layer->quant) && !axis_of(op, "quant") ? "fp8_e4m3" : layer->dtype;
}

/* Whether the op lists values for the axis, and neither the user's nor `value` can be one. */
static bool lacks(const cJSON *op, const cJSON *given, const char *axis, const char *value)
{
    const cJSON *values = gt_json_get(axis_of(op, axis), "values");
    if (!values || cJSON_GetObjectItem(given, axis))
        return false;
    for (const cJSON *listed = values->child; listed; listed = listed->next)
        if (cJSON_IsString(listed) && strcmp(listed->valuestring, value) == 0)
            return false;
    return true;
}

static bool suits_four_bits(const gt_layer *layer, const cJSON *op, const cJSON *given,
                            gt_error *error)
{
    const char *name = gt_json_text(op, "name", "");
    const char *format = gt_layer_weights(layer);
    if (!axis_of(op, "quant") || lacks(op, given, "quant", format))
        return gt_fail(error,
                       "the model's experts are stored in 4 bits (%s), which %s does not support",
                       format, name);
    if (layer->zero_points && !axis_of(op, "zero_points"))
        return gt_fail(error, "the model's experts have zero points, for which %s has no axis",
                       name);
    int64_t multiple = gt_quant_multiple(layer->quant);
    return layer->hidden % multiple == 0 ||
           gt_fail(error,
                   "the experts' hidden size %" PRId64 " is not a multiple of %" PRId64
                   ", as %s needs",
                   layer->hidden, multiple, format);
}

bool gt_layer_suits(const gt_layer *layer, const cJSON *op, const cJSON *given, gt_error *error)
{
    const char *name = gt_json_text(op, "name", "");
    if (!axis_of(op, "experts") || !axis_of(op, "hidden"))
        return gt_fail(error,
                       "--model gives the shapes of an expert layer, and %s has no axes experts "
                       "and hidden; it goes with ops such as fused_moe, vllm_moe and sglang_moe",
                       name);
    if (gt_op_communicates(op))
        return true;
    if (gt_quant_group(layer->quant) && axis_of(op, "intermediate") &&
        !suits_four_bits(layer, op, given, error))
        return false;
    if (layer->dtype && lacks(op, given, "dtype", dtype_in(layer, op)))
        return gt_fail(error, "the model's %s makes its experts %s, which %s does not support",
                       layer->quant ? "quantization_config" : "dtype", gt_layer_weights(layer),
                       name);
    if (layer->quant == GT_QUANT_CHANNEL && !axis_of(op, "quant") &&
        !axis_of(op, "per_channel_quant"))
        return gt_fail(error, "the model's experts are %s, for which %s has no axis",
                       gt_layer_weights(layer), name);
    if (lacks(op, given, "activation", layer->activation))
        return gt_fail(error, "the model's experts use the activation %s, which %s lacks",
                       layer->activation, name);
    return true;
}

static void put_axis(cJSON *shape, const cJSON *op, const char *name, cJSON *value)
{
    if (axis_of(op, name))
        gt_json_set(shape, name, gt_must(value));
    else
        cJSON_Delete(value);
}

/* As a boolean or as 0 and 1, whichever the axis has. */
static void put_switch(cJSON *shape, const cJSON *op, const char *name, bool on)
{
    bool boolean = cJSON_IsBool(gt_json_get(axis_of(op, name), "default"));
    put_axis(shape, op, name, boolean ? cJSON_CreateBool(on) : gt_json_from_int(on));
}

static void put_weights(cJSON *shape, const gt_layer *layer, const cJSON *op)
{
    char quant[QUANT_NAME_SIZE];
    if (layer->dtype)
        put_axis(shape, op, "dtype", cJSON_CreateString(dtype_in(layer, op)));
    if (layer->quant == GT_QUANT_BLOCK) {
        put_axis(shape, op, "block_n", gt_json_from_int(layer->block_n));
        put_axis(shape, op, "block_k", gt_json_from_int(layer->block_k));
    }
    put_axis(shape, op, "quant", cJSON_CreateString(quant_name(layer, quant)));
    put_axis(shape, op, "global_experts", gt_json_from_int(layer->global_experts));
    put_axis(shape, op, "activation", cJSON_CreateString(layer->activation));
    put_switch(shape, op, "e8m0", layer->e8m0);
    put_switch(shape, op, "zero_points", layer->zero_points);
    put_switch(shape, op, "per_channel_quant", layer->quant == GT_QUANT_CHANNEL);
    put_switch(shape, op, "gated", !layer->ungated);
    put_switch(shape, op, "bias", layer->bias);
    put_switch(shape, op, "weight_on_input", layer->weight_on_input);
}

cJSON *gt_layer_shape(const gt_layer *layer, const cJSON *op, const cJSON *given)
{
    /* An op that knows nothing of other GPUs' experts routes every token to its own. */
    bool cut = layer->global_experts && layer->experts && !axis_of(op, "global_experts");
    cJSON *shape = gt_must(cJSON_CreateObject());
    put_axis(shape, op, "experts", gt_json_from_int(layer->experts));
    put_axis(shape, op, "topk",
             gt_json_from_int(cut && layer->topk > layer->experts ? layer->experts : layer->topk));
    put_axis(shape, op, "hidden", gt_json_from_int(layer->hidden));
    put_axis(shape, op, "intermediate", gt_json_from_int(layer->intermediate));
    if (!gt_op_communicates(op))
        put_weights(shape, layer, op);
    for (const cJSON *axis = given->child; axis; axis = axis->next) {
        if (gt_equal_nocase(axis->string, "dtype") && gives_fp8(given) && axis_of(op, "quant"))
            continue;
        gt_override_axis(shape, axis);
    }
    return shape;
}
