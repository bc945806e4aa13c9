#include "schema/ops/shapes.h"

#include <stdlib.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/util/text.h"

/* What a request gives for each axis, in the op's order; NULL where it is silent. */
typedef struct {
    const cJSON *items[GT_MAX_FIELDS];
} given_axes;

static bool fail_unknown_axis(const gt_op *op, const char *name, gt_error *error)
{
    gt_choices choices = {.typed = name};
    for (int i = 0; i < op->axis_count; i++)
        gt_choices_offer(&choices, op->axes[i].name);
    return gt_fail(error, "unknown axis '%.60s' for %s; %s", name, op->name,
                   gt_choices_advice(&choices));
}

static bool check_complete(const gt_op *op, const given_axes *given, bool need_bucket,
                           gt_error *error)
{
    char missing[sizeof error->message] = "";
    int count = 0;
    for (int i = 0; i < op->axis_count; i++) {
        const gt_axis *axis = &op->axes[i];
        if (given->items[i] || axis->has_default || (i == op->bucket_axis && !need_bucket))
            continue;
        char accepts[GT_AXIS_ACCEPTS_SIZE] = "a positive integer";
        if (axis->value_count > 0 || axis->min != 1)
            gt_axis_accepts(axis, accepts);
        gt_append(missing, sizeof missing, "%s%s (%s)", count++ ? ", " : "", axis->name, accepts);
    }
    return count == 0 ||
           gt_fail(error, "missing %s for %s: %s", count == 1 ? "axis" : "axes", op->name, missing);
}

static bool find_axes(const gt_op *op, const cJSON *request, given_axes *given, gt_error *error)
{
    *given = (given_axes){0};
    if (!request || !cJSON_IsObject(request))
        return gt_fail(error, "a shape of %s is an object with a value for each axis", op->name);
    for (const cJSON *item = request->child; item; item = item->next) {
        int index = gt_axis_find(op, item->string);
        if (index < 0)
            return fail_unknown_axis(op, item->string, error);
        if (given->items[index])
            return gt_fail(error, "axis '%s' is given twice, as '%s' and '%s': give it once",
                           op->axes[index].name, given->items[index]->string, item->string);
        given->items[index] = item;
    }
    return true;
}

static bool match_axes(const gt_op *op, const cJSON *request, bool need_bucket, given_axes *given,
                       gt_error *error)
{
    return find_axes(op, request, given, error) && check_complete(op, given, need_bucket, error);
}

bool gt_shape_read(const gt_op *op, const cJSON *request, bool need_bucket, gt_shape *shape,
                   gt_error *error)
{
    given_axes given;
    shape->count = 0;
    if (!match_axes(op, request, need_bucket, &given, error))
        return false;
    for (int i = 0; i < op->axis_count; i++) {
        gt_axis axis = op->axes[i];
        if (i == op->bucket_axis) {
            if (!given.items[i] && !need_bucket)
                continue;
            /* A lookup may ask for a size that cannot be tuned. */
            axis.value_count = 0;
            axis.min = axis.min > 0;
            axis.max = INT64_MAX;
        }
        gt_value value = axis.default_value;
        if (given.items[i] && !gt_axis_read(&axis, given.items[i], &value, error))
            return false;
        if (!gt_fields_set(shape, axis.name, value, error))
            return false;
    }
    return true;
}

static bool fail_too_many(gt_error *error)
{
    return gt_fail(error, "too many shapes: a job takes at most %d; split the request",
                   GT_MAX_JOB_SHAPES);
}

static bool read_values(const gt_axis *axis, const cJSON *item, gt_value_list *list,
                        gt_error *error)
{
    bool several = cJSON_IsArray(item);
    bool swept = !item && axis->sweep_count > 0;
    list->count = several ? cJSON_GetArraySize(item) : swept ? axis->sweep_count : 1;
    if (list->count == 0)
        return gt_fail(error, "%s has an empty list: give at least one value", axis->name);
    if (list->count > GT_MAX_JOB_SHAPES)
        return fail_too_many(error);
    list->values = calloc((size_t)list->count, sizeof *list->values);
    if (!list->values)
        return gt_fail(error, "out of memory");
    const cJSON *next = item && several ? item->child : item;
    for (int i = 0; i < list->count; i++) {
        list->values[i] = swept ? gt_value_int(axis->sweep[i]) : axis->default_value;
        if (next && !gt_axis_read(axis, next, &list->values[i], error))
            return false;
        next = next ? next->next : NULL;
    }
    return true;
}

static void combination(const gt_op *op, const gt_value_list *lists, int index, gt_shape *shape)
{
    shape->count = 0;
    for (int turn = op->axis_count; turn >= 0; turn--) {
        int i = turn == op->axis_count ? op->bucket_axis : turn;
        if (i < 0 || turn == op->bucket_axis || lists[i].count == 0)
            continue;
        gt_fields_set(shape, op->axes[i].name, lists[i].values[index % lists[i].count], NULL);
        index /= lists[i].count;
    }
}

static uint64_t hash_values(const gt_shape *shape)
{
    uint64_t hash = GT_HASH_START;
    for (int i = 0; i < shape->count; i++) {
        const gt_value *value = &shape->items[i].value;
        hash = value->kind == GT_TEXT ? gt_hash(hash, value->text, strlen(value->text))
                                      : gt_hash(hash, &value->number, sizeof value->number);
    }
    return hash;
}

static bool append_new(gt_shape_list *list, const gt_shape *shape, gt_error *error)
{
    uint64_t hash = hash_values(shape);
    for (int i = 0; i < list->count; i++)
        if (list->hashes[i] == hash && gt_fields_equal(&list->items[i], shape))
            return ++list->repeats <= GT_MAX_REPEATED_SHAPES ||
                   gt_fail(error,
                           "over %d of the shapes are repeats; name each once, and at most %d",
                           GT_MAX_REPEATED_SHAPES, GT_MAX_JOB_SHAPES);
    if (list->count == GT_MAX_JOB_SHAPES)
        return fail_too_many(error);
    if (list->count == list->capacity) {
        int capacity = list->capacity ? 2 * list->capacity : 16;
        gt_shape *items = realloc(list->items, (size_t)capacity * sizeof *items);
        if (!items)
            return gt_fail(error, "out of memory");
        list->items = items;
        list->capacity = capacity;
    }
    list->hashes[list->count] = hash;
    list->items[list->count++] = *shape;
    return true;
}

static bool append_all(const gt_op *op, const gt_value_list *lists, gt_shape_list *list,
                       gt_error *error)
{
    int total = 1;
    for (int i = 0; i < op->axis_count; i++) {
        total *= lists[i].count;
        if (total > GT_MAX_JOB_SHAPES)
            return fail_too_many(error);
    }
    int before = list->count;
    for (int index = 0; index < total; index++) {
        gt_shape shape = {0};
        combination(op, lists, index, &shape);
        if (!append_new(list, &shape, error)) {
            list->count = before;
            return false;
        }
    }
    return true;
}

bool gt_shapes_expand(const gt_op *op, const cJSON *request, gt_shape_list *list, gt_error *error)
{
    given_axes given;
    gt_value_list lists[GT_MAX_FIELDS] = {0};
    bool has_sweep = op->bucket_axis >= 0 && op->axes[op->bucket_axis].sweep_count > 0;
    bool ok = match_axes(op, request, !has_sweep, &given, error);
    for (int i = 0; ok && i < op->axis_count; i++)
        ok = read_values(&op->axes[i], given.items[i], &lists[i], error);
    if (ok && !list->hashes) {
        list->hashes = calloc(GT_MAX_JOB_SHAPES, sizeof *list->hashes);
        ok = list->hashes || gt_fail(error, "out of memory");
    }
    ok = ok && append_all(op, lists, list, error);
    for (int i = 0; i < GT_MAX_FIELDS; i++)
        free(lists[i].values);
    if (list->count == 0)
        gt_shape_list_free(list);
    return ok;
}

void gt_shape_list_free(gt_shape_list *list)
{
    free(list->items);
    free(list->hashes);
    *list = (gt_shape_list){0};
}

bool gt_shape_filter_read(const gt_op *op, const cJSON *request, gt_shape_filter *filter,
                          gt_error *error)
{
    *filter = (gt_shape_filter){.op = op};
    given_axes given;
    bool ok = find_axes(op, request, &given, error);
    for (int i = 0; ok && i < op->axis_count; i++)
        ok = !given.items[i] || read_values(&op->axes[i], given.items[i], &filter->axes[i], error);
    return ok;
}

static bool is_among(const gt_value *value, const gt_value_list *list)
{
    for (int i = 0; value && i < list->count; i++)
        if (gt_value_equal(value, &list->values[i]))
            return true;
    return false;
}

bool gt_shape_filter_keeps(const gt_shape_filter *filter, const gt_shape *shape)
{
    for (int i = 0; filter->op && i < filter->op->axis_count; i++)
        if (filter->axes[i].count > 0 &&
            !is_among(gt_fields_get(shape, filter->op->axes[i].name), &filter->axes[i]))
            return false;
    return true;
}

void gt_shape_filter_free(gt_shape_filter *filter)
{
    for (int i = 0; i < GT_MAX_FIELDS; i++)
        free(filter->axes[i].values);
    *filter = (gt_shape_filter){0};
}

bool gt_shape_tunable(const gt_op *op, gt_constraints *constraints, const gt_shape *shape,
                      double device_bytes, gt_error *error)
{
    char text[GT_FIELDS_TEXT_SIZE];
    const char *broken = gt_constraints_broken(constraints, shape, NULL);
    if (broken)
        return gt_fail(error, "%s cannot do %s: it needs %s", op->name,
                       gt_shape_format(op, shape, text), broken);
    double needed = gt_constraints_memory(constraints, shape);
    if (device_bytes > 0 && needed > device_bytes)
        return gt_fail(error,
                       "%s %s does not fit in memory: it needs %.4g GiB and the device has "
                       "%.4g GiB; choose smaller sizes",
                       op->name, gt_shape_format(op, shape, text), needed / 0x1p30,
                       device_bytes / 0x1p30);
    return true;
}
