/* Where text for people goes. Everything written here is made harmless first. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef enum { GT_PLAIN, GT_BOLD, GT_DIM, GT_GOOD, GT_WARN, GT_BAD } gt_style;

typedef struct {
    FILE *file;
    int columns;
    bool terminal; /* it can redraw a line */
    bool colour;
} gt_screen;

/* The width is COLUMNS, else the terminal's, else 100. */
gt_screen gt_screen_open(FILE *file);
int gt_screen_measure(FILE *file);

void gt_write(const gt_screen *screen, gt_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void gt_write_spaces(const gt_screen *screen, int count);
void gt_newline(const gt_screen *screen);

/* Finishes a line whose first `indent` columns are written. Text that does not fit, or that
 * follows a newline, goes on under its start. */
void gt_write_wrapped(const gt_screen *screen, gt_style style, int indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* One "label   text" entry of a list whose texts start at column `indent`. */
void gt_write_entry(const gt_screen *screen, int indent, const char *label, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* "tunectl: text". Never wrapped, so that logs can be searched for it. */
void gt_complain(const gt_screen *screen, gt_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
