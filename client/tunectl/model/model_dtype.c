/* The type of the experts' weights: plain, or fp8 with a scale per tensor, channel or block. */
#include "client/tunectl/model/model_dtype.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static bool is_text(const cJSON *item, const char *text)
{
    return item && cJSON_IsString(item) && gt_equal_nocase(item->valuestring, text);
}

static const char *dtype_of(const cJSON *item)
{
    const gt_dtype *dtype = item && cJSON_IsString(item) ? gt_dtype_find(item->valuestring) : NULL;
    return dtype ? dtype->name : "";
}

static bool is_fp8(const cJSON *item)
{
    return strcmp(dtype_of(item), "fp8_e4m3") == 0;
}

static bool names_4_bits(const cJSON *item, const char *value)
{
    return strcasestr(value, "fp4") || strcasestr(value, "int4") || strcasestr(value, "w4a") ||
           strcasestr(value, "float4") || is_text(item, "awq") || strcmp(value, "4") == 0;
}

/* No other type is advised: the engine would not use its results for this checkpoint. */
static bool unsupported(const gt_model_reader *reader, const gt_json_file *file,
                        const char *section, const cJSON *item)
{
    gt_error *error = &reader->model->foreign_weights;
    char *value = gt_value_words(item);
    gt_error_set(error, "%s%s is '%.60s'%s, which gputune does not tune", section, item->string,
                 value, names_4_bits(item, value) ? ": the experts are stored in 4 bits" : "");
    gt_json_file_locate(file, item, error);
    free(value);
    return gt_fail(reader->error, "%s; use a checkpoint whose experts are bf16, fp16 or fp8 w8a8",
                   error->message);
}

/* `otherwise` holds if there are no blocks. */
static bool read_blocks(const gt_model_reader *reader, const cJSON *blocks, gt_quant otherwise)
{
    gt_layer *layer = &reader->model->layer;
    layer->quant = blocks ? GT_QUANT_BLOCK : otherwise;
    if (!blocks || (cJSON_IsArray(blocks) && cJSON_GetArraySize(blocks) == 2 &&
                    gt_json_int(blocks->child, &layer->block_n) &&
                    gt_json_int(blocks->child->next, &layer->block_k) && layer->block_n > 0 &&
                    layer->block_k > 0))
        return true;
    return gt_fail_at(&reader->file, blocks, reader->error,
                      "quantization_config's %s must be two positive integers, such as [128, 128]; "
                      "or add dtype=fp8 block_n=N block_k=N",
                      blocks->string);
}

/* The member of a compressed-tensors group that rules out fp8 w8a8, or NULL. */
static const cJSON *obstacle(const cJSON *group)
{
    const cJSON *weights = gt_json_get(group, "weights");
    const cJSON *inputs = gt_json_get(group, "input_activations");
    const cJSON *bits = gt_json_get(weights, "num_bits");
    const cJSON *type = gt_json_get(weights, "type");
    const cJSON *strategy = gt_json_get(weights, "strategy");
    if (!bits || !type || !strategy)
        return group;
    if (bits->valuedouble != 8)
        return bits;
    if (!is_text(type, "float"))
        return type;
    if (!is_text(strategy, "tensor") && !is_text(strategy, "block") &&
        !is_text(strategy, "channel"))
        return strategy;
    if (gt_json_whole(inputs, "num_bits", 0) == 8)
        return NULL;
    return inputs ? inputs : group;
}

static bool names_routed_experts(const char *module)
{
    return module && strstr(module, "experts") && !strstr(module, "shared_expert");
}

/* The group that is meant for the routed experts by name, or NULL. */
static const cJSON *experts_group(const cJSON *groups)
{
    for (const cJSON *group = groups->child; group; group = group->next) {
        const cJSON *targets = gt_json_get(group, "targets");
        for (const cJSON *target = targets ? targets->child : NULL; target; target = target->next)
            if (names_routed_experts(cJSON_GetStringValue(target)))
                return group;
    }
    return NULL;
}

static bool read_groups(const gt_model_reader *reader, const cJSON *groups)
{
    const cJSON *own = experts_group(groups);
    for (const cJSON *group = groups->child; group; group = group->next)
        if ((!own || group == own) && obstacle(group))
            return unsupported(reader, &reader->file,
                               "in quantization_config (compressed-tensors), ", obstacle(group));
    const cJSON *group = own ? own : groups->child;
    const cJSON *weights = gt_json_get(group, "weights");
    bool dynamic = gt_flag(gt_json_get(group, "input_activations"), "dynamic");
    gt_quant quant = dynamic ? GT_QUANT_TENSOR : GT_QUANT_STATIC;
    if (is_text(gt_json_get(weights, "strategy"), "channel"))
        quant = GT_QUANT_CHANNEL;
    return read_blocks(reader, gt_model_stated(weights, "block_structure"), quant);
}

/* ModelOpt's word for the routed experts, which a mixed checkpoint has for each layer. */
static const cJSON *experts_algorithm(const cJSON *section)
{
    const cJSON *layers = gt_json_get(section, "quantized_layers");
    const cJSON *found = gt_model_stated(section, "quant_algo");
    for (const cJSON *layer = layers ? layers->child : NULL; layer; layer = layer->next) {
        const cJSON *own = gt_model_stated(layer, "quant_algo");
        if (own && names_routed_experts(layer->string)) {
            found = own;
            if (!is_text(own, "fp8"))
                break;
        }
    }
    return found;
}

static bool read_algorithm(const gt_model_reader *reader, const gt_json_file *file,
                           const char *section, const cJSON *algorithm)
{
    if (!is_text(algorithm, "fp8"))
        return unsupported(reader, file, section, algorithm);
    reader->model->layer.quant = GT_QUANT_STATIC;
    return true;
}

/* ModelOpt checkpoints keep their quantisation in a file beside the config. */
static bool read_side_file(const gt_model_reader *reader)
{
    const char *slash = strrchr(reader->file.path, '/');
    int folder = slash ? (int)(slash + 1 - reader->file.path) : 0;
    char *path = gt_format("%.*shf_quant_config.json", folder, reader->file.path);
    gt_json_file file = {0};
    bool ok =
        access(path, F_OK) != 0 || gt_json_file_read(path, GT_MODEL_MAX_MIB, &file, reader->error);
    const cJSON *section = gt_json_get(file.root, "quantization");
    const cJSON *algorithm = experts_algorithm(section ? section : file.root);
    if (ok && algorithm)
        ok = read_algorithm(reader, &file, section ? "quantization." : "", algorithm);
    gt_json_file_free(&file);
    free(path);
    return ok;
}

static bool read_fp8_method(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *format = gt_model_stated(section, "fmt");
    if (format && !is_fp8(format))
        return unsupported(reader, &reader->file, "quantization_config.", format);
    reader->model->refinable = true;
    reader->model->layer.e8m0 = is_text(gt_json_get(section, "scale_fmt"), "ue8m0");
    bool fixed = is_text(gt_json_get(section, "activation_scheme"), "static");
    return read_blocks(reader, gt_model_stated(section, "weight_block_size"),
                       fixed ? GT_QUANT_STATIC : GT_QUANT_TENSOR);
}

static bool read_quantization(const gt_model_reader *reader, const cJSON *section)
{
    static const char name[] = "quantization_config.";
    const cJSON *method = gt_model_stated(section, "quant_method");
    const cJSON *algorithm = experts_algorithm(section);
    const cJSON *groups = gt_json_get(section, "config_groups");
    if (algorithm && !(is_text(algorithm, "fp8") && is_text(method, "fp8")))
        return read_algorithm(reader, &reader->file, name, algorithm);
    if (is_text(method, "fp8"))
        return read_fp8_method(reader, section);
    bool compressed =
        is_text(method, "compressed-tensors") || is_text(method, "compressed_tensors");
    if (compressed && cJSON_IsObject(groups) && groups->child)
        return read_groups(reader, groups);
    if (is_text(method, "modelopt") && !read_side_file(reader))
        return false;
    if (reader->model->layer.quant)
        return true;
    bool gptq_4 = is_text(method, "gptq") && gt_json_whole(section, "bits", 0) == 4;
    const cJSON *culprit = gptq_4 ? gt_json_get(section, "bits") : method;
    return unsupported(reader, &reader->file, culprit ? name : "", culprit ? culprit : section);
}

static bool is_half(const char *dtype)
{
    return strcmp(dtype, "bf16") == 0 || strcmp(dtype, "fp16") == 0;
}

static bool read_plain(const gt_model_reader *reader)
{
    gt_layer *layer = &reader->model->layer;
    const cJSON *item = gt_model_field(reader, "dtype");
    if (!item)
        item = gt_model_field(reader, "torch_dtype");
    if (is_half(dtype_of(item)) || layer->quant) {
        layer->dtype = is_half(dtype_of(item)) ? dtype_of(item) : "bf16";
        return true;
    }
    static const char advice[] = "add dtype=bf16 or dtype=fp16, whichever the engine runs it in";
    if (!item)
        return gt_fail(reader->error, "%s: there is no torch_dtype or dtype field; %s",
                       reader->file.path, advice);
    if (strcmp(dtype_of(item), "fp32") != 0 && !is_text(item, "auto"))
        return unsupported(reader, &reader->file, "", item);
    return gt_fail_at(&reader->file, item, reader->error, "%s is '%s'; %s", item->string,
                      item->valuestring, advice);
}

/* A checkpoint that calls itself fp8 may keep its experts in another type. */
static bool check_stored_type(const gt_model_reader *reader, const cJSON *section)
{
    static const char *const fields[] = {"store_dtype", "expert_dtype"};
    const gt_layer *layer = &reader->model->layer;
    for (size_t i = 0; i < 2 * GT_COUNT(fields); i++) {
        const char *field = fields[i / 2];
        const cJSON *own = i % 2 ? gt_model_field(reader, field) : gt_model_stated(section, field);
        if (own && !(layer->quant ? is_fp8(own) : is_half(dtype_of(own))))
            return unsupported(reader, &reader->file, i % 2 ? "" : "quantization_config.", own);
    }
    return true;
}

bool gt_model_read_dtype(const gt_model_reader *reader)
{
    const cJSON *section = gt_model_field(reader, "quantization_config");
    if (!section)
        section = gt_model_field(reader, "compression_config");
    bool ok =
        section && section->child ? read_quantization(reader, section) : read_side_file(reader);
    return ok && check_stored_type(reader, section) && read_plain(reader);
}
