#include "daemon/tune/stats.h"

#include <math.h>

/* Scales a median absolute deviation to a normal distribution's standard deviation. */
static const double MAD_TO_SIGMA = 1.4826;

/* A sample whose clock is below this share of the usual one was throttled. */
static const double THROTTLED_CLOCK = 0.97;

static const double STALL = 1.5; /* times the median */

static double trimmed_mean(const double *values, int count, int trim)
{
    double sorted[GT_MAX_SAMPLES] = {0};
    for (int i = 0; i < count; i++) {
        int at = i;
        for (; at > 0 && sorted[at - 1] > values[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
    double sum = 0;
    for (int i = trim; i < count - trim; i++)
        sum += sorted[i];
    return count ? sum / (count - 2 * trim) : 0;
}

double gt_stats_median(const double *values, int count)
{
    return trimmed_mean(values, count, count ? (count - 1) / 2 : 0);
}

double gt_stats_midmean(const double *values, int count)
{
    return trimmed_mean(values, count, (count + 1) / 4);
}

static double spread(const gt_timing *timing)
{
    double deviations[GT_MAX_SAMPLES];
    for (int i = 0; i < timing->count; i++)
        deviations[i] = fabs(timing->samples_us[i] - timing->median_us);
    return MAD_TO_SIGMA * gt_stats_median(deviations, timing->count) / timing->median_us;
}

static double variation(const gt_timing *timing)
{
    double mean = trimmed_mean(timing->samples_us, timing->count, 0);
    double squares = 0;
    for (int i = 0; i < timing->count; i++)
        squares += pow(timing->samples_us[i] / mean - 1, 2);
    return sqrt(squares / (timing->count - 1));
}

void gt_timing_append(gt_timing *timing, const gt_reply *reply, int index)
{
    if (timing->count == GT_MAX_SAMPLES)
        return;
    timing->samples_us[timing->count++] = reply->time_us[index];
    double clock = reply->clock_mhz[index];
    if (clock > 0)
        timing->clock_mhz += (clock - timing->clock_mhz) / (timing->clock_mhz ? timing->count : 1);
    timing->temperature_c = fmax(timing->temperature_c, reply->temperature_c);
}

void gt_timing_summarise(gt_timing *timing)
{
    bool enough = timing->count >= GT_MIN_SPREAD_SAMPLES;
    timing->median_us = gt_stats_median(timing->samples_us, timing->count);
    timing->spread = enough ? spread(timing) : -1;
    timing->variation = enough ? variation(timing) : -1;
}

void gt_timing_add(gt_timing *timing, const gt_reply *reply, int index)
{
    gt_timing_append(timing, reply, index);
    gt_timing_summarise(timing);
}

bool gt_timing_stalled(const gt_timing *timing)
{
    for (int i = 0; i < timing->count; i++)
        if (timing->samples_us[i] > STALL * timing->median_us)
            return true;
    return false;
}

/* The median, so that most samples stay; of two middle clocks, the faster. */
static double usual_clock_mhz(const gt_reply *reply, const int *configs, int config)
{
    double clocks[GT_MAX_MEASURE];
    int count = 0;
    for (int i = 0; i < reply->sample_count; i++)
        if (configs[i] == config && reply->clock_mhz[i] > 0)
            clocks[count++] = reply->clock_mhz[i];
    if (count % 2 == 0 && count < GT_MAX_MEASURE)
        clocks[count++] = INFINITY;
    return gt_stats_median(clocks, count);
}

void gt_mark_throttled(gt_reply *reply, const int *configs)
{
    for (int i = 0; i < reply->sample_count; i++)
        if (reply->clock_mhz[i] > 0 &&
            reply->clock_mhz[i] < THROTTLED_CLOCK * usual_clock_mhz(reply, configs, configs[i]))
            reply->disturbed[i] = true;
}
