#include "client/tunectl/report/plot.h"

#include <math.h>
#include <string.h>

enum { LEFT = 58, RIGHT = 14, TOP = 22, BOTTOM = 42, INSET = 14, CHARACTER_WIDTH = 7 };

static double across(const gt_plot *plot, double x)
{
    return LEFT + INSET + gt_scale_place(&plot->x, x) * (plot->width - LEFT - RIGHT - 2 * INSET);
}

static double down(const gt_plot *plot, double y)
{
    return TOP + (1 - gt_scale_place(&plot->y, y)) * (plot->height - TOP - BOTTOM);
}

void gt_plot_begin(gt_plot *plot, const char *title, gt_tick_words *y_words)
{
    gt_scale_round(&plot->y);
    gt_html(plot->page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">", plot->width,
            plot->height, title);
    for (int i = 0; i < plot->y.tick_count; i++) {
        double tick = plot->y.ticks[i], y = down(plot, tick);
        gt_html(plot->page,
                "<path class=\"%s\" d=\"M%d %.1fH%d\"/>"
                "<text class=\"y\" x=\"%d\" y=\"%.1f\">%s</text>",
                tick == 0 ? "grid zero" : "grid", LEFT, y, plot->width - RIGHT, LEFT - 8, y + 4,
                y_words(tick).text);
    }
}

void gt_plot_label(gt_plot *plot, double x, const char *text)
{
    double half = (double)strlen(text) * CHARACTER_WIDTH / 2;
    double middle = fmin(across(plot, x), plot->width - half);
    if (middle - half < plot->labelled_to + CHARACTER_WIDTH)
        return;
    plot->labelled_to = middle + half;
    gt_html(plot->page,
            "<path class=\"grid\" d=\"M%.1f %dv5\"/><text x=\"%.1f\" y=\"%d\">%s</text>",
            across(plot, x), plot->height - BOTTOM, middle, plot->height - BOTTOM + 18, text);
}

void gt_plot_line(const gt_plot *plot, const char *style, const double *x, const double *y,
                  int count)
{
    gt_html(plot->page, "<polyline class=\"%s\" points=\"", style);
    for (int i = 0; i < count; i++)
        if (isfinite(across(plot, x[i]) + down(plot, y[i])))
            gt_html(plot->page, "%.0f,%.1f ", across(plot, x[i]), down(plot, y[i]));
    gt_html(plot->page, "\"/>");
}

void gt_plot_dot(const gt_plot *plot, const char *style, double x, double y, const char *tooltip)
{
    if (isfinite(across(plot, x) + down(plot, y)))
        gt_html(plot->page,
                "<circle class=\"%s\" cx=\"%.0f\" cy=\"%.1f\" r=\"3\"><title>%s</title></circle>",
                style, across(plot, x), down(plot, y), tooltip);
}

void gt_plot_rule(const gt_plot *plot, const char *style, double x, int number)
{
    double at = across(plot, x);
    gt_html(plot->page,
            "<g class=\"rule %s\"><path d=\"M%.1f 18V%d\"/><circle cx=\"%.1f\" cy=\"10\" r=\"9\"/>"
            "<text x=\"%.1f\" y=\"14\">%d</text></g>",
            style, at, plot->height - BOTTOM, at, at, number);
}

void gt_plot_end(const gt_plot *plot, const char *x_title)
{
    gt_html(plot->page, "<text x=\"%d\" y=\"%d\">%s</text></svg>\n",
            (LEFT + plot->width - RIGHT) / 2, plot->height - 4, x_title);
}
