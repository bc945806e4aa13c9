/* Shapes and configs: flat sets of named values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/util/error.h"

enum {
    GT_MAX_FIELDS = 32,
    GT_NAME_SIZE = 40, /* both sizes count the NUL */
    GT_TEXT_SIZE = 36,
    GT_FIELDS_TEXT_SIZE = GT_MAX_FIELDS * (GT_NAME_SIZE + GT_TEXT_SIZE),
};

typedef enum { GT_INT, GT_BOOL, GT_TEXT } gt_kind;

typedef struct {
    int64_t number; /* 0 or 1 for GT_BOOL */
    gt_kind kind;
    char text[GT_TEXT_SIZE];
} gt_value;

typedef struct {
    char name[GT_NAME_SIZE];
    gt_value value;
} gt_field;

/* Sorted by name, so that equal sets print alike. {0} is the empty set. */
typedef struct {
    int count;
    gt_field items[GT_MAX_FIELDS];
} gt_fields;

typedef gt_fields gt_shape;
typedef gt_fields gt_config;

gt_value gt_value_int(int64_t number);
gt_value gt_value_bool(bool flag);
bool gt_value_text(const char *text, gt_value *value, gt_error *error);
/* Reads a word as typed: an integer, true or false, or else text. Refuses overflow. */
bool gt_value_parse(const char *word, gt_value *value, gt_error *error);
bool gt_value_equal(const gt_value *a, const gt_value *b);
/* Returns `out`. */
const char *gt_value_format(const gt_value *value, char out[GT_TEXT_SIZE]);

/* Letters, digits and '_', not starting with a digit, and short enough. */
bool gt_name_valid(const char *name);

/* Adds or replaces. Fails on a bad name or a full set. */
bool gt_fields_set(gt_fields *fields, const char *name, gt_value value, gt_error *error);
void gt_fields_remove(gt_fields *fields, const char *name);
const gt_value *gt_fields_get(const gt_fields *fields, const char *name);
/* Booleans read as 0 and 1. */
int64_t gt_fields_int(const gt_fields *fields, const char *name, int64_t fallback);
const char *gt_fields_text(const gt_fields *fields, const char *name, const char *fallback);
bool gt_fields_equal(const gt_fields *a, const gt_fields *b);
/* Whether `whole` has every value of `part`. */
bool gt_fields_within(const gt_fields *part, const gt_fields *whole);

/* Reads "a=1 b=x", separated by white space. Names keep their case; a repeat is refused. */
bool gt_fields_parse(const char *text, gt_fields *fields, gt_error *error);
/* Writes "a=1 b=x" and returns `out`. */
const char *gt_fields_format(const gt_fields *fields, char out[GT_FIELDS_TEXT_SIZE]);
