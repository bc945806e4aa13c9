/* A config in as few bytes as a lookup can copy and read quickly.
 *
 * Each value, in the order of the names: a byte for its gt_kind, a byte each for the sizes of the
 * name and the value, the name with its NUL, and then an int64_t or a text with its NUL. */
#pragma once

#include "schema/fields.h"

enum {
    GT_PACKED_HEAD = 3,
    GT_PACKED_SIZE = GT_MAX_FIELDS * (GT_PACKED_HEAD + GT_NAME_SIZE + GT_TEXT_SIZE),
};

/* The pointers lead into the packed bytes. */
typedef struct {
    const char *name;
    const char *text; /* "" unless GT_TEXT */
    int64_t number;
    gt_kind kind;
} gt_packed_value;

/* Returns the size. */
size_t gt_pack(const gt_config *config, unsigned char out[GT_PACKED_SIZE]);

/* Reads the value at `*offset` and steps past it. False at the end, or if the bytes are bad. */
bool gt_packed_next(const unsigned char *packed, size_t size, size_t *offset,
                    gt_packed_value *value);
