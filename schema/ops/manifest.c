#include "schema/ops/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/ops/axis.h"
#include "schema/ops/constraints.h"
#include "schema/ops/kernel.h"
#include "schema/ops/manifest_fields.h"
#include "schema/ops/manifest_lists.h"
#include "schema/ops/manifest_place.h"
#include "schema/ops/manifest_space.h"
#include "schema/util/decode.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum {
    MAX_MANIFEST_BYTES = 1 << 20,
    MAX_CONSTRAINTS = 256,
    MAX_COMMAND_WORDS = 256,
    MAX_GPUS = 64,
    DEFAULT_TIMEOUT_S = 120,
    MAX_TIMEOUT_S = 86400,
};

static bool read_name(const cJSON *manifest, gt_op *op, gt_error *error)
{
    const char *name = gt_json_text(manifest, "name", NULL);
    if (!name)
        return gt_fail(error, "name%s: expected a string such as \"my_op\"",
                       gt_field_given(manifest, "name") ? "" : " is missing");
    gt_error cause;
    if (!gt_field_check_name(name, &cause))
        return gt_fail(error, "name: %s", cause.message);
    gt_copy(op->name, sizeof op->name, name);
    return true;
}

static bool read_runner(const cJSON *manifest, gt_op *op, gt_error *error)
{
    const cJSON *runner = gt_field_given(manifest, "runner");
    const char *builtin = gt_json_text(manifest, "runner", "");
    if (strcmp(builtin, "cuda") == 0 || strcmp(builtin, "cpu") == 0) {
        op->device = strcmp(builtin, "cpu") == 0 ? GT_DEVICE_CPU : GT_DEVICE_GPU;
        return gt_field_text(manifest, "runner", &op->builtin_runner, error);
    }
    int words = 0;
    if (cJSON_IsArray(runner) &&
        !gt_field_texts(manifest, "runner", MAX_COMMAND_WORDS, &op->command, &words, error))
        return false;
    if (words == 0 || !*op->command[0])
        return gt_fail(error,
                       "runner%s: expected a command as a list, such as [\"./run.py\"], or "
                       "\"cuda\" or \"cpu\" for a built-in runner",
                       runner ? "" : " is missing");
    return true;
}

static bool counts_gpus(const gt_axis *axis)
{
    return axis->min >= 1 && (axis->value_count == 0 || axis->values[0].kind == GT_INT) &&
           axis->match == GT_MATCH_EXACT;
}

static bool read_gpus(const cJSON *manifest, gt_op *op, gt_error *error)
{
    const char *name = gt_json_text(manifest, "gpus", NULL);
    int axis = name ? gt_axis_find(op, name) : -1;
    op->gpus = 1;
    if (axis >= 0 && counts_gpus(&op->axes[axis]))
        return (op->gpus_expression = strdup(op->axes[axis].name)) ||
               gt_fail(error, "out of memory");
    if (name && !gt_name_valid(name))
        return gt_field_text(manifest, "gpus", &op->gpus_expression, error);
    int64_t count = 1;
    if (gt_field_int(manifest, "gpus", &count, NULL) && count >= 1 && count <= MAX_GPUS) {
        op->gpus = (int)count;
        return true;
    }
    gt_choices axes = {.typed = name};
    for (int i = 0; i < op->axis_count; i++)
        if (counts_gpus(&op->axes[i]))
            gt_choices_offer(&axes, op->axes[i].name);
    return gt_fail(error,
                   "gpus: %.60s%sexpected a number from 1 to %d, an expression or an axis; %s",
                   name ? name : "", name ? ": " : "", MAX_GPUS, gt_choices_advice(&axes));
}

static bool read_conditions(const cJSON *manifest, gt_op *op, gt_error *error)
{
    int device = (int)op->device;
    int regime = GT_REGIME_RESTED;
    op->compile_ahead = !op->builtin_runner || op->device == GT_DEVICE_GPU;
    if (!gt_field_bool(manifest, "compile_ahead", &op->compile_ahead, error) ||
        !gt_field_bool(manifest, "start_ahead", &op->start_ahead, error) ||
        !gt_field_word(manifest, "device", gt_device_words, &device, error) ||
        !gt_field_word(manifest, "regime", gt_regime_words, &regime, error))
        return false;
    if (op->builtin_runner && device != (int)op->device)
        return gt_fail(error, "device: the built-in %s runner needs \"%s\"", op->builtin_runner,
                       gt_device_words[op->device]);
    op->device = (gt_device_kind)device;
    op->regime = (gt_regime)regime;
    op->timeout_s = gt_field_given(manifest, "timeout_s") ? gt_json_number(manifest, "timeout_s", 0)
                                                          : DEFAULT_TIMEOUT_S;
    if (op->timeout_s <= 0 || op->timeout_s > MAX_TIMEOUT_S)
        return gt_fail(error, "timeout_s: expected a number of seconds above 0, at most %d",
                       MAX_TIMEOUT_S);
    return true;
}

static bool read_expressions(const cJSON *manifest, gt_op *op, gt_error *error)
{
    if (!gt_field_texts(manifest, "constraints", MAX_CONSTRAINTS, &op->constraints,
                        &op->constraint_count, error) ||
        !gt_field_text(manifest, "memory_bytes", &op->memory_bytes, error))
        return false;
    gt_constraints *compiled = gt_constraints_compile(op, error);
    bool ok = compiled && gt_user_kernel_read(manifest, op, compiled, error);
    gt_constraints_free(compiled);
    return ok;
}

static bool read_op(const cJSON *manifest, const char *folder, gt_op *op, gt_error *error)
{
    static const char *const known[] = {
        "name",           "description",   "runner",       "device",
        "gpus",           "regime",        "timeout_s",    "shape",
        "params",         "constraints",   "memory_bytes", "compile_ahead",
        "listed_configs", "listed_shapes", "start_ahead",  NULL};
    if (!gt_field_check_spelling(manifest, known, error) || !read_name(manifest, op, error) ||
        !gt_field_text(manifest, "description", &op->description, error))
        return false;
    if (!op->description)
        op->description = strdup("");
    op->folder = strdup(folder ? folder : ".");
    if (!op->description || !op->folder)
        return gt_fail(error, "out of memory");
    return read_runner(manifest, op, error) && read_conditions(manifest, op, error) &&
           gt_manifest_read_space(manifest, op, error) && read_gpus(manifest, op, error) &&
           gt_manifest_read_lists(manifest, op, error) && read_expressions(manifest, op, error);
}

/* The caller frees `*text` in any case. */
static cJSON *parse_file(const char *bytes, size_t size, char **text, gt_error *error)
{
    *text = NULL;
    if (size > MAX_MANIFEST_BYTES) {
        gt_error_set(error, "the manifest is too large: at most 1 MiB is accepted");
        return NULL;
    }
    *text = gt_decode_text(bytes, size, &size, error);
    return *text ? gt_json_parse(*text, size, error) : NULL;
}

void gt_manifest_locate(const char *text, size_t length, gt_error *error)
{
    char *decoded;
    cJSON *manifest = parse_file(text, length, &decoded, NULL);
    if (manifest && error)
        gt_error_set(error, "line %d: %s",
                     gt_json_line(decoded, manifest, gt_manifest_place(manifest, error->message)),
                     error->message);
    cJSON_Delete(manifest);
    free(decoded);
}

gt_op *gt_manifest_parse(const char *text, size_t length, const char *folder, gt_error *error)
{
    char *decoded;
    cJSON *manifest = parse_file(text, length, &decoded, error);
    free(decoded);
    if (!manifest)
        return NULL;
    gt_op *op = calloc(1, sizeof *op);
    bool ok = op ? read_op(manifest, folder, op, error) : gt_fail(error, "out of memory");
    cJSON_Delete(manifest);
    if (ok)
        return op;
    gt_manifest_locate(text, length, error);
    gt_op_free(op);
    return NULL;
}

void gt_op_free(gt_op *op)
{
    if (!op)
        return;
    for (int i = 0; i < op->axis_count; i++) {
        free(op->axes[i].values);
        free(op->axes[i].sweep);
    }
    for (int i = 0; i < op->param_count; i++)
        free(op->params[i].values);
    free(op->listed_configs.items);
    free(op->listed_shapes.items);
    gt_field_free_texts(op->command);
    gt_field_free_texts(op->constraints);
    gt_user_kernel_free(op->kernel);
    free(op->description);
    free(op->folder);
    free(op->builtin_runner);
    free(op->memory_bytes);
    free(op->gpus_expression);
    free(op);
}
