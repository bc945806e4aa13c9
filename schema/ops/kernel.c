#include "schema/ops/kernel.h"

#include <stdlib.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/fields_json.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum { MAX_WORDS = 64, MAX_ENTRY_BYTES = 512 };

static bool read_dimensions(const cJSON *spec, const char *name, gt_quantity_rules rules,
                            gt_quantity out[3], gt_error *error)
{
    const cJSON *list = gt_field_given(spec, name);
    if (!list || !cJSON_IsArray(list))
        return gt_field_quantity(spec, name, rules, out, error);
    if (!list->child || cJSON_GetArraySize(list) > 3)
        return gt_fail(error, "%s: expected 1 to 3 dimensions: x, y and z", name);
    int index = 0;
    gt_error cause;
    for (const cJSON *item = list->child; item; item = item->next, index++)
        if (!gt_quantity_read(item, rules, &out[index], &cause))
            return gt_fail(error, "%s[%d]: %s", name, index, cause.message);
    return true;
}

/* These would bring in files that the kernel's hash does not cover, or build for another GPU. */
static bool check_flags(char *const *flags, gt_error *error)
{
    static const char *const refused[][2] = {
        {"-I", "list folders under \"include\""},
        {"--include-path", "list folders under \"include\""},
        {"-include", "write an #include in the source"},
        {"--pre-include", "write an #include in the source"},
        {"-arch", "the architecture is that of the GPU"},
        {"--gpu-architecture", "the architecture is that of the GPU"},
    };
    for (int i = 0; flags && flags[i]; i++)
        for (size_t j = 0; j < GT_COUNT(refused); j++)
            if (strncmp(flags[i] + strspn(flags[i], " "), refused[j][0], strlen(refused[j][0])) ==
                0)
                return gt_fail(error, "flags[%d]: %s is not accepted: %s", i, refused[j][0],
                               refused[j][1]);
    return true;
}

/* A reference takes what it leaves out of these from the tuned kernel. */
static bool read_build(const cJSON *spec, const cJSON *tuned, gt_kernel_spec *out, gt_error *error)
{
    int include_count = 0;
    int flag_count = 0;
    return gt_field_text(gt_field_given(spec, "source") ? spec : tuned, "source", &out->source,
                         error) &&
           gt_field_texts(gt_field_given(spec, "include") ? spec : tuned, "include", MAX_WORDS,
                          &out->include, &include_count, error) &&
           gt_field_texts(gt_field_given(spec, "flags") ? spec : tuned, "flags", MAX_WORDS,
                          &out->flags, &flag_count, error) &&
           check_flags(out->flags, error);
}

static bool read_spec(const cJSON *spec, const cJSON *tuned, gt_constraints *evaluator,
                      gt_kernel_spec *out, gt_error *error)
{
    static const char *const known[] = {"source", "entry",   "include",      "flags", "grid",
                                        "block",  "cluster", "shared_bytes", NULL};
    gt_quantity_rules rules = {.evaluator = evaluator, .kind = GT_EXPRESSION_LAUNCH};
    if (!gt_field_check_known(spec, known, error) || !read_build(spec, tuned, out, error) ||
        !gt_field_text(spec, "entry", &out->entry, error) ||
        !read_dimensions(spec, "grid", rules, out->grid, error) ||
        !read_dimensions(spec, "block", rules, out->block, error) ||
        !read_dimensions(spec, "cluster", rules, out->cluster, error) ||
        !gt_field_quantity(spec, "shared_bytes", rules, &out->shared_bytes, error))
        return false;
    if (!out->source)
        return gt_fail(error, "source is missing: name a .cu file, such as \"kernel.cu\"");
    if (!out->entry || !*out->entry || strlen(out->entry) > MAX_ENTRY_BYTES ||
        strpbrk(out->entry, "\n\"\\"))
        return gt_fail(error, "entry%s: name a __global__ function, such as \"add\" or \"add<4>\"",
                       out->entry ? "" : " is missing");
    if (!out->grid[0].expression)
        return gt_fail(error, "grid is missing: give the blocks, such as [\"cdiv(n, 256)\"]");
    return out->block[0].expression ||
           gt_fail(error, "block is missing: give the threads of a block, such as [256]");
}

static bool check_outputs(const gt_user_kernel *kernel, gt_error *error)
{
    int outputs = 0;
    for (int i = 0; i < kernel->argument_count; i++) {
        const gt_argument *argument = &kernel->arguments[i];
        outputs += gt_argument_is_output(argument);
        if (gt_argument_is_output(argument) && !argument->expected_file &&
            kernel->reference_kind == GT_REFERENCE_FILES)
            return gt_fail(error,
                           "arguments[%d]: nothing says what '%s' should hold; add \"reference\" "
                           "(a kernel, or \"default\"), or give it \"expected\" (a .npy file)",
                           i, argument->name);
    }
    return outputs > 0 || gt_fail(error, "arguments: none has the role \"out\" or \"in-out\", so "
                                         "no config could be checked");
}

static bool read_reference(const cJSON *manifest, gt_constraints *evaluator, gt_user_kernel *kernel,
                           gt_error *error)
{
    const cJSON *spec = gt_field_given(manifest, "reference");
    gt_error cause;
    if (cJSON_IsObject(spec)) {
        kernel->reference_kind = GT_REFERENCE_KERNEL;
        return read_spec(spec, gt_json_get(manifest, "kernel"), evaluator, &kernel->reference,
                         &cause) ||
               gt_fail(error, "reference: %s", cause.message);
    }
    if (spec && !gt_equal_nocase(gt_json_text(manifest, "reference", ""), "default"))
        return gt_fail(error, "reference: expected \"default\", or an object like \"kernel\"; a "
                              ".npy file goes under the output argument's \"expected\"");
    kernel->reference_kind = spec ? GT_REFERENCE_DEFAULT : GT_REFERENCE_FILES;
    return true;
}

static bool read_default(const cJSON *spec, const gt_param *param, gt_config *defaults,
                         gt_error *error)
{
    static const char *const known[] = {"default", NULL};
    const cJSON *item = gt_field_given(spec, "default");
    gt_value value;
    gt_error cause;
    if (!gt_field_check_spelling(spec, known, error))
        return false;
    if (!gt_json_to_value(item ? item : gt_json_get(spec, "values")->child, &value, &cause))
        return gt_fail(error, "default: %s", cause.message);
    char text[GT_TEXT_SIZE];
    gt_choices listed = {.typed = value.text};
    for (int i = 0; i < param->value_count; i++) {
        if (gt_value_equal(&param->values[i], &value))
            return gt_fields_set(defaults, param->name, value, error);
        gt_choices_offer(&listed, gt_value_format(&param->values[i], text));
    }
    return gt_fail(error, "default: %s is not among the values; %s", gt_value_format(&value, text),
                   gt_choices_advice(&listed));
}

static bool read_defaults(const cJSON *manifest, const gt_op *op, gt_error *error)
{
    gt_error cause;
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++)
        if (!read_default(gt_json_get(gt_json_get(manifest, "params"), param->name), param,
                          &op->kernel->defaults, &cause))
            return gt_fail(error, "params.%s: %s", param->name, cause.message);
    return true;
}

bool gt_user_kernel_read(const cJSON *manifest, gt_op *op, gt_constraints *evaluator,
                         gt_error *error)
{
    static const char *const known[] = {"kernel", "arguments", "reference", "flops", "bytes", NULL};
    if (!op->builtin_runner || strcmp(op->builtin_runner, "cuda") != 0)
        return true;
    if (!gt_field_check_spelling(manifest, known, error))
        return false;
    const cJSON *spec = gt_field_given(manifest, "kernel");
    if (!spec)
        return !gt_field_given(manifest, "arguments") ||
               gt_fail(error, "kernel is missing: expected an object with source, entry, grid and "
                              "block");
    if (op->gpus != 1 || op->gpus_expression)
        return gt_fail(error, "gpus: a kernel from a manifest runs on one GPU");
    gt_user_kernel *kernel = op->kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return gt_fail(error, "out of memory");
    gt_error cause;
    if (!read_spec(spec, spec, evaluator, &kernel->tuned, &cause))
        return gt_fail(error, "kernel: %s", cause.message);
    gt_quantity_rules of_shape = {.evaluator = evaluator, .kind = GT_EXPRESSION_SHAPE};
    return read_defaults(manifest, op, error) &&
           gt_user_arguments_read(manifest, op, evaluator, error) &&
           read_reference(manifest, evaluator, kernel, error) && check_outputs(kernel, error) &&
           gt_field_quantity(manifest, "flops", of_shape, &kernel->flops, error) &&
           gt_field_quantity(manifest, "bytes", of_shape, &kernel->bytes, error);
}

static void free_spec(gt_kernel_spec *spec)
{
    free(spec->source);
    free(spec->entry);
    gt_field_free_texts(spec->include);
    gt_field_free_texts(spec->flags);
    for (int i = 0; i < 3; i++) {
        free(spec->grid[i].expression);
        free(spec->block[i].expression);
        free(spec->cluster[i].expression);
    }
    free(spec->shared_bytes.expression);
}

void gt_user_kernel_free(gt_user_kernel *kernel)
{
    if (!kernel)
        return;
    free_spec(&kernel->tuned);
    free_spec(&kernel->reference);
    for (int i = 0; i < kernel->argument_count; i++) {
        gt_argument *argument = &kernel->arguments[i];
        free(argument->amount.expression);
        for (size_t j = 0; j < GT_COUNT(argument->fill_terms); j++)
            free(argument->fill_terms[j].expression);
        free(argument->fill_file);
        free(argument->expected_file);
        free(argument->symbol);
    }
    free(kernel->flops.expression);
    free(kernel->bytes.expression);
    free(kernel);
}
