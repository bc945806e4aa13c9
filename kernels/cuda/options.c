#include "kernels/cuda/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "schema/dtype.h"
#include "schema/util/text.h"

enum { LIST_SIZE = 256 };

bool gt_read_numbers(const gt_fields *fields, const char *prefix, const gt_number *numbers,
                     size_t count, void *target, gt_error *error)
{
    for (const gt_number *n = numbers; n < numbers + count; n++) {
        char name[GT_NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", prefix, n->name);
        const gt_value *value = gt_fields_get(fields, name);
        if (!value)
            return gt_fail(error, "%s is missing", name);
        if (value->kind != GT_INT || value->number < n->step || value->number > n->max)
            return gt_fail(error, "%s must be an integer from %d to %d", name, n->step, n->max);
        if (value->number % n->step != 0)
            return gt_fail(error, "%s must be a multiple of %d, not %" PRId64, name, n->step,
                           value->number);
        *(int *)((char *)target + n->offset) = (int)value->number;
    }
    return true;
}

void gt_write_numbers(const void *source, const char *prefix, const gt_number *numbers,
                      size_t count, gt_fields *fields)
{
    for (const gt_number *n = numbers; n < numbers + count; n++) {
        char name[GT_NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", prefix, n->name);
        gt_fields_set(fields, name, gt_value_int(*(const int *)((const char *)source + n->offset)),
                      NULL);
    }
}

bool gt_read_flag(const gt_fields *fields, const char *name, bool *flag, gt_error *error)
{
    int64_t value = gt_fields_int(fields, name, -1);
    *flag = value == 1;
    return value == 0 || value == 1 || gt_fail(error, "%s must be true or false", name);
}

static int find(const char *const *list, const char *word)
{
    for (int i = 0; list[i]; i++)
        if (strcmp(list[i], word) == 0)
            return i;
    return -1;
}

/* "a, b or c". */
static const char *spell_out(const char *const *list, const char *last, char out[LIST_SIZE])
{
    gt_copy(out, LIST_SIZE, list[0]);
    for (int i = 1; list[i]; i++)
        gt_append(out, LIST_SIZE, "%s%s", list[i + 1] ? ", " : last, list[i]);
    return out;
}

static int choose(const char *name, const char *word, const char *const *choices, gt_error *error)
{
    char accepted[LIST_SIZE];
    int place = find(choices, word);
    if (place < 0)
        gt_error_set(error, "%s must be %s", name, spell_out(choices, " or ", accepted));
    return place;
}

int gt_read_choice(const gt_fields *fields, const char *name, const char *const *choices,
                   gt_error *error)
{
    return choose(name, gt_fields_text(fields, name, ""), choices, error);
}

int gt_read_dtype(const gt_shape *shape, const char *const *dtypes, gt_error *error)
{
    const gt_value *spelling = gt_fields_get(shape, "dtype");
    const gt_dtype *dtype = gt_dtype_find(spelling ? spelling->text : dtypes[0]);
    return choose("dtype", dtype ? dtype->name : "", dtypes, error);
}

void gt_write_choice(const char *name, const char *choice, gt_fields *fields)
{
    gt_value value;
    gt_value_text(choice, &value, NULL);
    gt_fields_set(fields, name, value, NULL);
}

bool gt_check_axes(const gt_shape *shape, const char *op, const char *const *axes, gt_error *error)
{
    char known[LIST_SIZE];
    for (int i = 0; i < shape->count; i++)
        if (find(axes, shape->items[i].name) < 0)
            return gt_fail(error, "%s has no axis '%s'; it has %s", op, shape->items[i].name,
                           spell_out(axes, " and ", known));
    return true;
}
