#include "kernels/runner/user/op.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/runner/user/files.h"
#include "kernels/runner/user/npy.h"
#include "schema/choices.h"
#include "schema/fields_json.h"
#include "schema/ops/manifest.h"
#include "schema/ops/shapes.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum { MAX_MANIFEST_MIB = 1, MAX_ARRAY_MIB = 16 << 10 };

static bool name_manifest(const gt_user_op *user, gt_error *error)
{
    char path[PATH_MAX];
    gt_path_join(path, user->folder, "op.json");
    return gt_fail(error, "%s: %s", path, error->message);
}

gt_why gt_user_op_locate(const gt_user_op *user, gt_why why, gt_error *error)
{
    if (why) {
        gt_manifest_locate(user->manifest_text, user->manifest_size, error);
        name_manifest(user, error);
    }
    return why;
}

static bool open_program(gt_user_op *user, const char *field, const gt_kernel_spec *spec,
                         gt_user_program *program, gt_error *error)
{
    *program = (gt_user_program){.field = field, .spec = spec};
    if (gt_sources_read(user->folder, spec, &program->sources, error))
        return true;
    gt_error_set(error, "%s: %s", field, error->message);
    gt_user_op_locate(user, GT_WHY_ERROR, error);
    return false;
}

bool gt_user_op_open(gt_user_op *user, const char *folder, gt_error *error)
{
    char path[PATH_MAX];
    *user = (gt_user_op){.folder = folder};
    gt_path_join(path, folder, "op.json");
    user->manifest_text = gt_file_read(path, MAX_MANIFEST_MIB, &user->manifest_size, error);
    if (!user->manifest_text)
        return false;
    user->op = gt_manifest_parse(user->manifest_text, user->manifest_size, folder, error);
    user->evaluator = user->op ? gt_constraints_compile(user->op, error) : NULL;
    if (!user->evaluator)
        return name_manifest(user, error);
    const gt_user_kernel *kernel = user->op->kernel;
    if (!kernel)
        return gt_fail(
            error, "%s: kernel is missing: expected an object with source, entry, grid and block",
            path);
    return open_program(user, "kernel", &kernel->tuned, &user->tuned, error) &&
           (kernel->reference_kind != GT_REFERENCE_KERNEL ||
            open_program(user, "reference", &kernel->reference, &user->reference, error));
}

void gt_user_op_close(gt_user_op *user)
{
    gt_sources_free(&user->tuned.sources);
    gt_sources_free(&user->reference.sources);
    gt_constraints_free(user->evaluator);
    gt_op_free(user->op);
    free(user->manifest_text);
    *user = (gt_user_op){0};
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? gt_hash(hash, text, strlen(text) + 1) : gt_hash(hash, "", 1);
}

static uint64_t hash_quantities(uint64_t hash, const gt_quantity *quantities, int count)
{
    for (const gt_quantity *q = quantities; q < quantities + count; q++)
        hash = gt_hash(hash_text(hash, q->expression), &q->real, sizeof q->real);
    return hash;
}

uint64_t gt_user_op_hash(const gt_user_op *user)
{
    const gt_user_kernel *kernel = user->op->kernel;
    const gt_kernel_spec *spec = &kernel->tuned;
    uint64_t hash = hash_text(user->tuned.sources.hash, spec->entry);
    for (char *const *flag = spec->flags; flag && *flag; flag++)
        hash = hash_text(hash, *flag);
    hash = hash_quantities(hash, spec->grid, 3);
    hash = hash_quantities(hash, spec->block, 3);
    hash = hash_quantities(hash, spec->cluster, 3);
    hash = hash_quantities(hash, &spec->shared_bytes, 1);
    for (int i = 0; i < kernel->argument_count; i++) {
        const gt_argument *argument = &kernel->arguments[i];
        hash = hash_text(hash, argument->dtype ? argument->dtype->name : argument->dtype_axis);
        hash = hash_text(hash_quantities(hash, &argument->amount, 1), argument->symbol);
        hash = gt_hash(hash, &(char){(char)argument->role}, 1);
    }
    return hash;
}

bool gt_user_op_shape(const gt_user_op *user, const gt_shape *given, gt_shape *shape,
                      gt_error *error)
{
    cJSON *request = gt_json_from_fields(given);
    bool ok = gt_shape_read(user->op, request, true, shape, error);
    cJSON_Delete(request);
    return ok;
}

const gt_type *gt_argument_type(const gt_argument *argument, const gt_shape *shape)
{
    return gt_type_of(gt_argument_dtype(argument, shape));
}

static bool fill_in_axes(const char *name, const gt_shape *shape, char out[PATH_MAX],
                         gt_error *error)
{
    *out = '\0';
    for (const char *open, *close; (open = strchr(name, '{')) && (close = strchr(open, '}'));
         name = close + 1) {
        char axis[GT_NAME_SIZE] = "";
        char text[GT_TEXT_SIZE];
        gt_append(axis, sizeof axis, "%.*s", (int)(close - open - 1), open + 1);
        gt_choices axes = {.typed = axis};
        const gt_value *value = NULL;
        for (int i = 0; i < shape->count; i++) {
            gt_choices_offer(&axes, shape->items[i].name);
            value = gt_equal_nocase(shape->items[i].name, axis) ? &shape->items[i].value : value;
        }
        if (!value)
            return gt_fail(error, "unknown axis '%s'; %s", axis, gt_choices_advice(&axes));
        gt_append(out, PATH_MAX, "%.*s%s", (int)(open - name), name, gt_value_format(value, text));
    }
    return gt_append(out, PATH_MAX, "%s", name) || gt_fail(error, "the path is too long");
}

void *gt_user_op_read_array(const gt_user_op *user, const char *name, const gt_argument *argument,
                            const gt_shape *shape, size_t *count, gt_error *error)
{
    char filled[PATH_MAX];
    char path[PATH_MAX];
    if (!fill_in_axes(name, shape, filled, error))
        return NULL;
    gt_path_join(path, user->folder, filled);
    size_t size;
    char *bytes = gt_file_read(path, MAX_ARRAY_MIB, &size, error);
    if (!bytes)
        return NULL;
    void *elements = gt_npy_convert(bytes, size, gt_argument_type(argument, shape), count, error);
    if (!elements)
        gt_error_set(error, "%s: %s", path, error->message);
    free(bytes);
    return elements;
}
