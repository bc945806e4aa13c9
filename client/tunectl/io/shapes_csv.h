/* Shapes from a spreadsheet: a header of axis names, then one shape a row. */
#pragma once

#include "schema/util/json.h"

enum { GT_SHAPES_FILE_MAX_ROWS = 4096, GT_SHAPES_FILE_MAX_MIB = 4 };

typedef struct {
    cJSON *shapes;  /* objects of axis to text, or to the command line's values */
    cJSON *lines;   /* the line of each */
    cJSON *ignored; /* titles of columns that are not axes */
} gt_shapes_file;

/* `axes` is the manifest's "shape". `given` holds the axes of the command line, which join every
 * row. Errors start with "NAME:LINE: ". Free `file` even on failure. */
bool gt_shapes_csv_parse(const char *name, const char *text, const cJSON *axes, const cJSON *given,
                         gt_shapes_file *file, gt_error *error);
void gt_shapes_file_free(gt_shapes_file *file);
