/* Splits decoded text into rows of cells, with the quoting of RFC 4180. */
#pragma once

#include <stdbool.h>

/* Room for any name or value; a longer cell, such as a remark, is cut. */
enum { GT_CSV_MAX_CELLS = 256, GT_CSV_CELL_SIZE = 96 };

/* Start with {text, delimiter, 1}. The delimiter ' ' stands for any run of blanks. */
typedef struct {
    const char *rest;
    char delimiter;
    int line;
} gt_csv;

typedef struct {
    int line;                                       /* where it starts */
    int count;                                      /* without empty cells at the end */
    const char *fault;                              /* why the row cannot be trusted, or NULL */
    char cells[GT_CSV_MAX_CELLS][GT_CSV_CELL_SIZE]; /* trimmed */
} gt_csv_row;

/* Reads the next row that is not blank. False at the end. */
bool gt_csv_next(gt_csv *csv, gt_csv_row *row);

/* "" past the end of the row. */
const char *gt_csv_cell(const gt_csv_row *row, int column);
