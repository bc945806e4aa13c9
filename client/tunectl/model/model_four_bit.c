#include "client/tunectl/model/model_four_bit.h"

#include <string.h>

#include "client/tunectl/model/model_modules.h"
#include "schema/util/text.h"

static const char TOP[] = "quantization_config.";
static const char REORDERING[] = "activation reordering is not supported";

static bool refuse(const gt_model_reader *reader, const char *prefix, const cJSON *item,
                   const char *reason)
{
    return gt_model_unsupported(reader, &reader->file, prefix, item, reason);
}

/* 0 unless it is a whole number that is not negative. */
static int64_t count_of(const cJSON *item)
{
    int64_t value = 0;
    return item && gt_model_count(item, &value) ? value : 0;
}

static const cJSON *either(const cJSON *scope, const char *name, const char *other)
{
    const cJSON *item = gt_model_stated(scope, name);
    return item ? item : gt_model_stated(scope, other);
}

static bool require(const gt_model_reader *reader, const cJSON *scope, const cJSON *item,
                    const char *name)
{
    return item || gt_fail_at(&reader->file, scope, reader->error,
                              "%s has no %s; if the experts are in 4 bits, add their quant=FORMAT "
                              "and the activations' dtype=TYPE",
                              scope->string, name);
}

gt_quant gt_model_fp4_named(const cJSON *item)
{
    if (gt_model_is_any(item, WORDS("nvfp4", "w4a16_nvfp4")))
        return GT_QUANT_NVFP4;
    return gt_model_is_any(item, WORDS("mxfp4", "gpt_oss_mxfp4")) ? GT_QUANT_MXFP4 : GT_QUANT_NONE;
}

static void set_fp4(const gt_model_reader *reader, gt_quant quant, bool quantised_inputs)
{
    reader->model->layer.quant = quant;
    if (quantised_inputs)
        gt_model_note(reader->model, "the checkpoint also quantises activations to 4 bits; "
                                     "fused_moe keeps them in 16");
}

bool gt_model_read_fp4(const gt_model_reader *reader, const gt_json_file *file, const char *prefix,
                       const cJSON *scope, const cJSON *name)
{
    gt_quant quant = gt_model_fp4_named(name);
    const cJSON *size = gt_model_stated(scope, "group_size");
    if (size && count_of(size) != gt_quant_group(quant))
        return gt_model_unsupported(reader, file, prefix, size,
                                    "nvfp4 has groups of 16, and mxfp4 of 32");
    set_fp4(reader, quant, gt_model_is_text(name, "nvfp4"));
    return true;
}

static bool read_int4(const gt_model_reader *reader, const char *prefix, const cJSON *scope,
                      const cJSON *size)
{
    if (!require(reader, scope, size, "group_size"))
        return false;
    reader->model->layer.quant = gt_quant_int4(count_of(size));
    return reader->model->layer.quant ||
           refuse(reader, prefix, size, "int4 needs groups of 32, 64 or 128");
}

/* The flag is true unless stated, and means zero points when it equals `meaning`. */
static bool read_zero_points(const gt_model_reader *reader, const cJSON *flag, bool meaning)
{
    reader->model->layer.zero_points = !cJSON_IsFalse(flag) == meaning;
    return !flag || cJSON_IsBool(flag) ||
           gt_fail_at(&reader->file, flag, reader->error,
                      "%s must be true or false, without quotes", flag->string);
}

static bool read_float_group(const gt_model_reader *reader, const cJSON *weights,
                             const cJSON *inputs)
{
    const cJSON *size = gt_model_stated(weights, "group_size");
    if (!require(reader, weights, size, "group_size"))
        return false;
    gt_quant quant = count_of(size) == 16 ? GT_QUANT_NVFP4 : GT_QUANT_MXFP4;
    if (count_of(size) != gt_quant_group(quant))
        return refuse(reader, gt_model_in_group, size, "nvfp4 has groups of 16, and mxfp4 of 32");
    set_fp4(reader, quant, inputs);
    return true;
}

bool gt_model_read_four_bit_group(const gt_model_reader *reader, const cJSON *group)
{
    const cJSON *weights = gt_json_get(group, "weights");
    const cJSON *inputs = gt_model_stated(group, "input_activations");
    const cJSON *type = gt_model_stated(weights, "type");
    const cJSON *strategy = gt_model_stated(weights, "strategy");
    const cJSON *order = gt_model_stated(weights, "actorder");
    bool floating = gt_model_is_text(type, "float");
    if (type && !floating && !gt_model_is_text(type, "int"))
        return refuse(reader, gt_model_in_group, type, NULL);
    if (strategy && !gt_model_is_any(strategy, WORDS("group", "tensor_group")))
        return refuse(reader, gt_model_in_group, strategy, "4-bit weights need scales by group");
    /* These two orders change only how the weights were rounded, not how they are stored. */
    if (order && !cJSON_IsFalse(order) && !gt_model_is_any(order, WORDS("weight", "static")))
        return refuse(reader, gt_model_in_group, order, REORDERING);
    const cJSON *input_bits = gt_model_stated(inputs, "num_bits");
    if (input_bits && !(floating && count_of(input_bits) == 4))
        return refuse(reader, "in quantization_config (compressed-tensors), input_activations.",
                      input_bits, "4-bit weights go with 16-bit activations");
    if (floating)
        return read_float_group(reader, weights, inputs);
    return read_int4(reader, gt_model_in_group, weights, gt_model_stated(weights, "group_size")) &&
           read_zero_points(reader, gt_model_stated(weights, "symmetric"), false);
}

/* What GPTQ and AWQ have in common. */
static bool read_int4_method(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *bits = either(section, "bits", "w_bit");
    if (!require(reader, section, bits, "bits"))
        return false;
    if (count_of(bits) != 4)
        return refuse(reader, TOP, bits, "integer weights must have 4 bits");
    return read_int4(reader, TOP, section, either(section, "group_size", "q_group_size"));
}

/* GPTQModel's `dynamic` maps patterns of modules to settings of their own. */
static bool check_dynamic(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *rules = gt_json_get(section, "dynamic");
    for (const cJSON *rule = cJSON_IsObject(rules) ? rules->child : NULL; rule; rule = rule->next) {
        if (strncmp(rule->string, "-:", 2) == 0 || gt_names_other_modules(rule->string))
            continue;
        for (const char *const *name = WORDS("bits", "group_size", "sym", "desc_act"); *name;
             name++) {
            const cJSON *own = gt_model_stated(rule, *name);
            if (own && !cJSON_Compare(own, gt_json_get(section, *name), true))
                return gt_fail_at(&reader->file, own, reader->error,
                                  "quantization_config.dynamic changes %s for '%.80s', which may "
                                  "be the experts; add their quant=FORMAT and the activations' "
                                  "dtype=TYPE",
                                  *name, rule->string);
        }
    }
    return true;
}

bool gt_model_read_gptq(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *order = gt_model_stated(section, "desc_act");
    const cJSON *layout = gt_model_stated(section, "checkpoint_format");
    if (!read_int4_method(reader, section))
        return false;
    if (order && !cJSON_IsFalse(order))
        return refuse(reader, TOP, order, REORDERING);
    if (layout && !gt_model_is_any(layout, WORDS("gptq", "gptq_v2")))
        return refuse(reader, TOP, layout, "only gptq and gptq_v2 are unpacked");
    return check_dynamic(reader, section) &&
           read_zero_points(reader, gt_model_stated(section, "sym"), false);
}

bool gt_model_read_awq(const gt_model_reader *reader, const cJSON *section)
{
    const cJSON *layout = gt_model_stated(section, "version");
    if (!read_int4_method(reader, section))
        return false;
    if (layout && !gt_model_is_text(layout, "gemm"))
        return refuse(reader, TOP, layout, "only gemm is unpacked");
    return read_zero_points(reader, gt_model_stated(section, "zero_point"), true);
}
