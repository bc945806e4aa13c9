/* The type of the experts' weights: plain, fp8 with a scale per tensor, channel or block, or 4
 * bits. */
#include "client/tunectl/model/model_dtype.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/model/model_four_bit.h"
#include "client/tunectl/model/model_modules.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const char *dtype_of(const cJSON *item)
{
    const gt_dtype *dtype = item && cJSON_IsString(item) ? gt_dtype_find(item->valuestring) : NULL;
    return dtype ? dtype->name : "";
}

static bool is_fp8(const cJSON *item)
{
    return strcmp(dtype_of(item), "fp8_e4m3") == 0;
}

static bool unsupported(const gt_model_reader *reader, const gt_json_file *file,
                        const char *section, const cJSON *item)
{
    return gt_model_unsupported(reader, file, section, item, NULL);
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
    if (!gt_model_is_text(type, "float"))
        return type;
    if (!gt_model_is_text(strategy, "tensor") && !gt_model_is_text(strategy, "block") &&
        !gt_model_is_text(strategy, "channel"))
        return strategy;
    if (gt_json_whole(inputs, "num_bits", 0) == 8)
        return NULL;
    return inputs ? inputs : group;
}

typedef enum { FOR_OTHERS, FOR_ANY, FOR_EXPERTS } group_aim;

static group_aim aim_of(const cJSON *group)
{
    const cJSON *target = gt_first_of(group, "targets");
    group_aim aim = target ? FOR_OTHERS : FOR_ANY;
    for (; target; target = target->next) {
        if (gt_names_routed_experts(cJSON_GetStringValue(target)))
            return FOR_EXPERTS;
        if (!gt_names_other_modules(cJSON_GetStringValue(target)))
            aim = FOR_ANY;
    }
    return aim;
}

static bool has_four_bits(const cJSON *group)
{
    const cJSON *item = gt_json_get(gt_json_get(group, "weights"), "num_bits");
    int64_t bits = 0;
    return item && gt_model_count(item, &bits) && bits == 4;
}

static void note_mixed_experts(const gt_model_reader *reader, const char *taken)
{
    gt_model_note(reader->model,
                  "the experts are not all quantised alike; the shapes are those of %.80s, and "
                  "quant=FORMAT gives the others",
                  taken);
}

/* `other` is a later group with as good a claim to the experts as `own`. */
static bool check_rival(const gt_model_reader *reader, const cJSON *own, const cJSON *other)
{
    bool four_bits = has_four_bits(own) || has_four_bits(other);
    bool alike = cJSON_Compare(gt_json_get(own, "weights"), gt_json_get(other, "weights"), true);
    if (aim_of(own) == FOR_EXPERTS) {
        if (!alike)
            note_mixed_experts(reader, own->string);
        return true;
    }
    if (!four_bits)
        return !obstacle(other) ||
               unsupported(reader, &reader->file, gt_model_in_group, obstacle(other));
    return alike || gt_fail_at(&reader->file, other, reader->error,
                               "config_groups %.40s and %.40s differ, and neither names the "
                               "experts; add their quant=FORMAT and the activations' dtype=TYPE",
                               own->string, other->string);
}

static bool read_groups(const gt_model_reader *reader, const cJSON *groups)
{
    const cJSON *group = groups->child;
    for (const cJSON *other = group->next; other; other = other->next)
        if (aim_of(other) > aim_of(group))
            group = other;
    for (const cJSON *other = group->next; other; other = other->next)
        if (aim_of(other) == aim_of(group) && !check_rival(reader, group, other))
            return false;
    if (has_four_bits(group) && aim_of(group) == FOR_OTHERS) {
        gt_model_note(reader->model,
                      "the experts are not quantised: config_groups targets only other modules");
        return true;
    }
    if (has_four_bits(group))
        return gt_model_read_four_bit_group(reader, group);
    if (obstacle(group))
        return unsupported(reader, &reader->file, gt_model_in_group, obstacle(group));
    const cJSON *weights = gt_json_get(group, "weights");
    bool dynamic = gt_flag(gt_json_get(group, "input_activations"), "dynamic");
    gt_quant quant = dynamic ? GT_QUANT_TENSOR : GT_QUANT_STATIC;
    if (gt_model_is_text(gt_json_get(weights, "strategy"), "channel"))
        quant = GT_QUANT_CHANNEL;
    return read_blocks(reader, gt_model_stated(weights, "block_structure"), quant);
}

/* ModelOpt's word for some modules, and the object that has it. */
typedef struct {
    const cJSON *scope, *name;
    bool mixed; /* other layers' experts have another */
} experts_algorithm;

/* A mixed checkpoint has a word for each layer. */
static experts_algorithm find_algorithm(const cJSON *section)
{
    experts_algorithm found = {.scope = section,
                               .name = gt_model_stated(section, "moe_quant_algo")};
    if (!found.name)
        found.name = gt_model_stated(section, "quant_algo");
    for (const cJSON *layer = gt_first_of(section, "quantized_layers"); layer;
         layer = layer->next) {
        const cJSON *own = gt_model_stated(layer, "quant_algo");
        if (!own || !gt_names_routed_experts(layer->string))
            continue;
        bool first = found.scope == section;
        found.mixed |= !first && !cJSON_Compare(own, found.name, true);
        if (first || gt_model_is_text(found.name, "fp8")) {
            found.scope = layer;
            found.name = own;
        }
    }
    return found;
}

static bool read_algorithm(const gt_model_reader *reader, const gt_json_file *file,
                           const char *section, experts_algorithm algorithm)
{
    if (algorithm.mixed)
        note_mixed_experts(reader, algorithm.scope->string);
    if (gt_model_fp4_named(algorithm.name))
        return gt_model_read_fp4(reader, file, section, algorithm.scope, algorithm.name);
    if (!gt_model_is_text(algorithm.name, "fp8"))
        return unsupported(reader, file, section, algorithm.name);
    reader->model->layer.quant = GT_QUANT_STATIC;
    return true;
}

/* GPTQModel's exclusions are keys; the others' are in lists. */
static const char *excluded_module(const cJSON *item)
{
    if (item->string)
        return strncmp(item->string, "-:", 2) == 0 ? item->string : NULL;
    return cJSON_GetStringValue(item);
}

/* A checkpoint that calls itself 4-bit may leave its experts as they were. */
static void read_exclusions(const gt_model_reader *reader, const cJSON *section)
{
    gt_layer *layer = &reader->model->layer;
    const char *const *list =
        WORDS("ignore", "exclude_modules", "modules_to_not_convert", "dynamic");
    for (; *list; list++)
        for (const cJSON *item = gt_first_of(section, *list); item; item = item->next)
            if (gt_quant_group(layer->quant) &&
                gt_names_all_routed_experts(excluded_module(item))) {
                gt_model_note(reader->model, "the experts are not quantised: %s has '%.80s'", *list,
                              excluded_module(item));
                layer->quant = GT_QUANT_NONE;
                layer->zero_points = false;
            }
}

/* ModelOpt checkpoints keep their quantisation in a file beside the config. `found` may be NULL. */
static bool read_side_file(const gt_model_reader *reader, bool *found)
{
    const char *slash = strrchr(reader->file.path, '/');
    int folder = slash ? (int)(slash + 1 - reader->file.path) : 0;
    char *path = gt_format("%.*shf_quant_config.json", folder, reader->file.path);
    gt_json_file file = {0};
    bool ok =
        access(path, F_OK) != 0 || gt_json_file_read(path, GT_MODEL_MAX_MIB, &file, reader->error);
    const cJSON *section = gt_json_get(file.root, "quantization");
    experts_algorithm algorithm = find_algorithm(section ? section : file.root);
    if (ok && algorithm.name)
        ok = read_algorithm(reader, &file, section ? "quantization." : "", algorithm);
    if (found)
        *found = algorithm.name != NULL;
    read_exclusions(reader, section ? section : file.root);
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
    reader->model->layer.e8m0 = gt_model_is_text(gt_json_get(section, "scale_fmt"), "ue8m0");
    bool fixed = gt_model_is_text(gt_json_get(section, "activation_scheme"), "static");
    return read_blocks(reader, gt_model_stated(section, "weight_block_size"),
                       fixed ? GT_QUANT_STATIC : GT_QUANT_TENSOR);
}

static bool read_quantization(const gt_model_reader *reader, const cJSON *section)
{
    static const char name[] = "quantization_config.";
    const cJSON *method = gt_model_stated(section, "quant_method");
    experts_algorithm algorithm = find_algorithm(section);
    const cJSON *groups = gt_json_get(section, "config_groups");
    if (algorithm.name &&
        !(gt_model_is_text(algorithm.name, "fp8") && gt_model_is_text(method, "fp8")))
        return read_algorithm(reader, &reader->file, name, algorithm);
    if (gt_model_is_text(method, "fp8"))
        return read_fp8_method(reader, section);
    bool compressed = gt_model_is_text(method, "compressed-tensors") ||
                      gt_model_is_text(method, "compressed_tensors");
    if (compressed && cJSON_IsObject(groups) && groups->child)
        return read_groups(reader, groups);
    if (gt_model_is_any(method, WORDS("gptq", "gptq_marlin", "auto_gptq")))
        return gt_model_read_gptq(reader, section);
    if (gt_model_is_any(method, WORDS("awq", "awq_marlin", "auto_awq")))
        return gt_model_read_awq(reader, section);
    if (gt_model_fp4_named(method) == GT_QUANT_MXFP4) {
        reader->model->splits_by_groups =
            strcmp(gt_model_text(reader, "model_type"), "gpt_oss") == 0;
        return gt_model_read_fp4(reader, &reader->file, name, section, method);
    }
    bool found = false;
    if (gt_model_is_any(method, WORDS("modelopt", "modelopt_fp4", "modelopt_mixed")) &&
        !read_side_file(reader, &found))
        return false;
    return found ||
           unsupported(reader, &reader->file, method ? name : "", method ? method : section);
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
    if (strcmp(dtype_of(item), "fp32") != 0 && !gt_model_is_text(item, "auto"))
        return unsupported(reader, &reader->file, "", item);
    return gt_fail_at(&reader->file, item, reader->error, "%s is '%s'; %s", item->string,
                      item->valuestring, advice);
}

/* A checkpoint that calls itself fp8 may keep its experts in another type. */
static bool read_stored_type(const gt_model_reader *reader, const cJSON *section)
{
    static const char *const fields[] = {"store_dtype", "expert_dtype",
                                         "routed_experts_quant_method"};
    gt_layer *layer = &reader->model->layer;
    /* A checkpoint that was quantised again to 4 bits keeps its original's fields. */
    for (size_t i = 0; i < 2 * GT_COUNT(fields) && !gt_quant_group(layer->quant); i++) {
        const char *field = fields[i / 2];
        const cJSON *own = i % 2 ? gt_model_field(reader, field) : gt_model_stated(section, field);
        gt_quant fp4 = gt_model_is_text(own, "fp4") ? GT_QUANT_MXFP4 : gt_model_fp4_named(own);
        if (fp4) {
            layer->quant = fp4;
            layer->block_n = layer->block_k = 0;
            layer->e8m0 = false;
        } else if (own && !(layer->quant ? is_fp8(own) : is_half(dtype_of(own)))) {
            return unsupported(reader, &reader->file, i % 2 ? "" : "quantization_config.", own);
        }
    }
    return true;
}

bool gt_model_read_dtype(const gt_model_reader *reader)
{
    const cJSON *section = gt_model_field(reader, "quantization_config");
    if (!section)
        section = gt_model_field(reader, "compression_config");
    bool ok = section && section->child ? read_quantization(reader, section)
                                        : read_side_file(reader, NULL);
    read_exclusions(reader, section);
    return ok && read_stored_type(reader, section) && read_plain(reader);
}
