/* Line charts as inline SVG. Their colours and strokes are classes in style.css. */
#pragma once

#include "client/tunectl/report/html.h"
#include "client/tunectl/report/scale.h"
#include "client/tunectl/view/units.h"

typedef gt_phrase gt_tick_words(double value);

/* Set the first five. */
typedef struct {
    FILE *page;
    int width, height;
    gt_scale x, y;
    double labelled_to; /* the right edge of the last label on x */
} gt_plot;

/* Draws the grid and the labels of y. `title` is for screen readers. */
void gt_plot_begin(gt_plot *plot, const char *title, gt_tick_words *y_words);
/* Call from left to right. A label that would touch the one before is left out. */
void gt_plot_label(gt_plot *plot, double x, const char *text);
/* Passes over points whose y is NAN. */
void gt_plot_line(const gt_plot *plot, const char *style, const double *x, const double *y,
                  int count);
void gt_plot_dot(const gt_plot *plot, const char *style, double x, double y, const char *tooltip);
/* A numbered vertical rule. */
void gt_plot_rule(const gt_plot *plot, const char *style, double x, int number);
void gt_plot_end(const gt_plot *plot, const char *x_title);
