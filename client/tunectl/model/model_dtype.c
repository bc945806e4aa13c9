/* The type of the experts' weights: plain, or fp8 with a scale per tensor or per block. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/model/model_dtype.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const char fp8[] = "fp8_e4m3";

static bool unsupported(const gt_json_file *file, const char *section, const cJSON *item,
                        gt_error *error)
{
    char *value = gt_value_words(item);
    gt_error_set(error,
                 "%s%s is '%.60s', which is not supported: experts must be bf16, fp16, or fp8 w8a8 "
                 "per tensor or with block scales. To tune one of those anyway, add dtype=bf16, "
                 "dtype=fp16 or dtype=fp8",
                 section, item->string, value);
    gt_json_file_locate(file, item, error);
    free(value);
    return false;
}

static bool is_text(const cJSON *item, const char *text)
{
    return item && cJSON_IsString(item) && gt_equal_nocase(item->valuestring, text);
}

static bool read_blocks(const gt_model_reader *reader, const cJSON *blocks)
{
    gt_model *model = reader->model;
    model->dtype = fp8;
    if (!blocks || cJSON_IsNull(blocks))
        return true;
    if (cJSON_IsArray(blocks) && cJSON_GetArraySize(blocks) == 2 &&
        gt_json_int(blocks->child, &model->block_n) &&
        gt_json_int(blocks->child->next, &model->block_k) && model->block_n > 0 &&
        model->block_k > 0)
        return true;
    return gt_fail_at(&reader->file, blocks, reader->error,
                      "quantization_config's %s must be two positive integers, such as [128, 128]",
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
    if (!is_text(strategy, "tensor") && !is_text(strategy, "block"))
        return strategy;
    if (gt_json_whole(inputs, "num_bits", 0) == 8)
        return NULL;
    return inputs ? inputs : group;
}

static bool read_groups(const gt_model_reader *reader, const cJSON *groups)
{
    const cJSON *group = NULL;
    cJSON_ArrayForEach(group, groups)
    {
        if (obstacle(group))
            return unsupported(&reader->file, "in quantization_config (compressed-tensors), ",
                               obstacle(group), reader->error);
    }
    const cJSON *weights = gt_json_get(groups->child, "weights");
    return read_blocks(reader, gt_json_get(weights, "block_structure"));
}

static bool read_quantization(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *method = gt_json_get(section, "quant_method");
    const cJSON *algorithm = gt_json_get(section, "quant_algo");
    const cJSON *groups = gt_json_get(section, "config_groups");
    const cJSON *format = gt_json_get(section, "fmt");
    if (is_text(method, "fp8") && cJSON_IsString(format) && !is_text(format, "e4m3"))
        return unsupported(&reader->file, "quantization_config.", format, reader->error);
    if (is_text(method, "fp8") || is_text(algorithm, "fp8"))
        return read_blocks(reader, gt_json_get(section, "weight_block_size"));
    if (is_text(method, "compressed-tensors") && cJSON_IsObject(groups) && groups->child)
        return read_groups(reader, groups);
    const cJSON *culprit = algorithm ? algorithm : method;
    return unsupported(&reader->file, culprit ? "quantization_config." : "",
                       culprit ? culprit : section, reader->error);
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
    const cJSON *algorithm = gt_json_get(gt_json_get(file.root, "quantization"), "quant_algo");
    if (ok && is_text(algorithm, "fp8"))
        reader->model->dtype = fp8;
    else if (ok && cJSON_IsString(algorithm))
        ok = unsupported(&file, "quantization.", algorithm, reader->error);
    gt_json_file_free(&file);
    free(path);
    return ok;
}

static const char *dtype_of(const cJSON *item)
{
    const gt_dtype *dtype = item && cJSON_IsString(item) ? gt_dtype_find(item->valuestring) : NULL;
    return dtype ? dtype->name : "";
}

static bool read_plain(const gt_model_reader *reader)
{
    const cJSON *item = gt_model_field(reader, "dtype");
    if (!item)
        item = gt_model_field(reader, "torch_dtype");
    if (!item)
        return gt_fail(reader->error,
                       "%s: there is no torch_dtype or dtype field; add dtype=bf16 or dtype=fp16",
                       reader->file.path);
    if (strcmp(dtype_of(item), "bf16") != 0 && strcmp(dtype_of(item), "fp16") != 0)
        return unsupported(&reader->file, "", item, reader->error);
    reader->model->dtype = dtype_of(item);
    return true;
}

bool gt_model_read_dtype(const gt_model_reader *reader)
{
    const cJSON *section = gt_model_field(reader, "quantization_config");
    if (!section)
        section = gt_model_field(reader, "compression_config");
    bool ok =
        section && section->child ? read_quantization(reader, section) : read_side_file(reader);
    if (!ok || (!reader->model->dtype && !read_plain(reader)))
        return false;
    const cJSON *own = gt_model_field(reader, "expert_dtype");
    return !own || strcmp(dtype_of(own), reader->model->dtype) == 0 ||
           unsupported(&reader->file, "", own, reader->error);
}
