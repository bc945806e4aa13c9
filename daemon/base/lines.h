/* Cuts a byte stream into lines of bounded length. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { GT_MAX_LINE = 1 << 20 }; /* without the newline */

/* {0} is empty. */
typedef struct {
    char *data;
    size_t start; /* of the bytes not yet taken */
    size_t scanned;
    size_t end;
    size_t capacity;
    bool skipping; /* the rest of a line that was too long */
} gt_lines;

typedef enum { GT_LINE_NONE, GT_LINE_READY, GT_LINE_TOO_LONG } gt_line_status;

void gt_lines_add(gt_lines *lines, const char *bytes, size_t count);
/* Passes over blank lines. A line that is too long is reported once, as soon as that is certain,
 * and then dropped. `*line` is valid until the next call. */
gt_line_status gt_lines_next(gt_lines *lines, const char **line, size_t *length);
void gt_lines_free(gt_lines *lines);
