/* Reads the shapes and configs of built-in ops into their structs, and writes configs back. */
#pragma once

#include "schema/fields.h"

/* An int at `offset` in a struct: from `step` to `max`, in multiples of `step`. */
typedef struct {
    const char *name;
    size_t offset;
    int step;
    int max;
} gt_number;

/* `prefix` goes before each name. */
bool gt_read_numbers(const gt_fields *fields, const char *prefix, const gt_number *numbers,
                     size_t count, void *target, gt_error *error);
void gt_write_numbers(const void *source, const char *prefix, const gt_number *numbers,
                      size_t count, gt_fields *fields);

bool gt_read_flag(const gt_fields *fields, const char *name, bool *flag, gt_error *error);

/* The lists below end with NULL. These two give a place in theirs, or -1 and a message. */
int gt_read_choice(const gt_fields *fields, const char *name, const char *const *choices,
                   gt_error *error);
/* Takes any usual spelling, and the first of the list if the shape has no dtype. */
int gt_read_dtype(const gt_shape *shape, const char *const *dtypes, gt_error *error);

void gt_write_choice(const char *name, const char *choice, gt_fields *fields);

/* Refuses a shape that has an axis outside the list. */
bool gt_check_axes(const gt_shape *shape, const char *op, const char *const *axes, gt_error *error);
