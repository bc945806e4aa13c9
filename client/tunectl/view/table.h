/* Aligned tables that fit the screen. */
#pragma once

#include "client/tunectl/view/screen.h"

typedef enum {
    GT_LEFT,
    GT_RIGHT,
    GT_PROSE, /* for the last column: wraps instead of widening the table */
} gt_align;

typedef struct {
    char *text;
    gt_style style;
} gt_cell;

typedef struct {
    gt_align align;
    int width;
    bool filled; /* columns that no row fills are left out */
} gt_column;

/* {0} is the empty table. Add every column, then the cells row by row. */
typedef struct {
    /* A table that is too wide is printed in parts, each starting with this many columns. */
    size_t key_columns;
    gt_column *columns;
    size_t column_count, column_capacity;
    gt_cell *cells; /* the titles come first */
    size_t cell_count, cell_capacity;
} gt_table;

void gt_table_column(gt_table *table, const char *title, gt_align align);
void gt_table_cell(gt_table *table, gt_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Prints the table and frees it. */
void gt_table_finish(gt_table *table, const gt_screen *screen);
