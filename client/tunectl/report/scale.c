#include "client/tunectl/report/scale.h"

#include <math.h>

enum { WANTED_STEPS = 6 };

/* Beyond these, rounding the ends outwards could overflow. */
static const double SMALLEST = 1e-30, LARGEST = 1e30;

gt_scale gt_scale_new(bool log)
{
    return (gt_scale){.log = log, .low = INFINITY, .high = -INFINITY};
}

static bool can_show(const gt_scale *scale, double value)
{
    return value <= LARGEST && value >= (scale->log ? SMALLEST : -LARGEST);
}

void gt_scale_widen(gt_scale *scale, double value)
{
    if (!can_show(scale, value))
        return;
    scale->low = fmin(scale->low, value);
    scale->high = fmax(scale->high, value);
}

/* The sequence 1, 2, 5, 10, ..., which has 1 at index 0 and goes both ways. */
static double round_number(int index)
{
    static const double mantissas[] = {1, 2, 5};
    int decade = (int)floor(index / 3.0);
    return mantissas[index - 3 * decade] * pow(10, decade);
}

/* Of the first round number that is at least `value`. */
static int index_above(double value)
{
    int index = 3 * (int)floor(log10(value));
    while (round_number(index) < value * (1 - 1e-9))
        index++;
    return index;
}

static void add_tick(gt_scale *scale, double value)
{
    if (scale->tick_count < GT_MAX_TICKS)
        scale->ticks[scale->tick_count++] = value;
}

static void round_linear(gt_scale *scale)
{
    double least_span = fmax(fabs(scale->high) / 100, SMALLEST);
    double span = fmax(scale->high - scale->low, least_span);
    double step = round_number(index_above(span / WANTED_STEPS));
    int first = (int)floor(scale->low / step + 1e-9);
    int last = (int)fmax(ceil(scale->high / step - 1e-9), first + 1);
    scale->low = first * step;
    scale->high = last * step;
    for (int i = first; i <= last; i++)
        add_tick(scale, i * step);
}

static void round_log(gt_scale *scale)
{
    int first = index_above(scale->low * (1 + 1e-6)) - 1;
    int last = index_above(scale->high);
    int stride = last - first <= 9 ? 1 : 3 * ((last - first) / 24 + 1);
    scale->low = round_number(first);
    scale->high = round_number(last);
    for (int i = first; i <= last; i++)
        if (i % stride == 0)
            add_tick(scale, round_number(i));
}

void gt_scale_round(gt_scale *scale)
{
    if (scale->low > scale->high)
        scale->low = scale->high = 1;
    if (scale->log && scale->high > 4 * scale->low) {
        round_log(scale);
    } else {
        scale->log = false; /* so narrow a range would get too few ticks */
        round_linear(scale);
    }
}

double gt_scale_place(const gt_scale *scale, double value)
{
    if (!can_show(scale, value))
        return NAN;
    if (scale->high <= scale->low)
        return 0.5;
    if (scale->log)
        return log(value / scale->low) / log(scale->high / scale->low);
    return (value - scale->low) / (scale->high - scale->low);
}
