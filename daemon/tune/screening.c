#include "daemon/tune/screening.h"

#include <math.h>

#include "daemon/tune/core/containers.h"
#include "daemon/tune/stats.h"

enum { CLOSE_SAMPLES = 3, LEADER_SAMPLES = 6, MAX_ROUNDS = 6 };

/* Distances behind the anchor, in log time. One stray sample is rarely off by as much as SLOW. */
static const double SLOW = 0.25;
static const double CLOSE = 0.03;
/* The anchor's own samples are noisy; a shift below this is left alone. */
static const double SMALLEST_DRIFT = 0.008;

const gt_timing *gt_screening_timing(const gt_screening *screen)
{
    return screen->timing.count ? &screen->timing : &screen->disturbed;
}

/* Disturbances only ever slow a sample, so of two the faster is the better guess. */
static double typical_log_time(const gt_timing *timing)
{
    if (timing->count == 2)
        return log(fmin(timing->samples_us[0], timing->samples_us[1]));
    return log(gt_stats_midmean(timing->samples_us, timing->count));
}

static double drift(const gt_screening *screen)
{
    if (!screen->anchor_timing.count)
        return 0;
    double shift = typical_log_time(&screen->anchor_timing) - screen->anchor_log_time;
    bool lone_outlier = screen->anchor_timing.count == 1 && shift > 0 && shift < SLOW;
    return fabs(shift) < SMALLEST_DRIFT || lone_outlier ? 0 : shift;
}

double gt_screening_log_time(const gt_screening *screen)
{
    return typical_log_time(gt_screening_timing(screen)) - drift(screen);
}

static int samples_deserved(const gt_screening *screen)
{
    if (!screen->timing.count)
        return 1;
    if (screen->anchor == GT_NONE)
        return LEADER_SAMPLES;
    double behind = gt_screening_log_time(screen) - screen->anchor_log_time;
    if (behind > SLOW)
        return 1;
    return behind > CLOSE || screen->timing.count < CLOSE_SAMPLES ? CLOSE_SAMPLES : LEADER_SAMPLES;
}

int gt_screening_plan(gt_screening *screen)
{
    if (screen->rounds == MAX_ROUNDS)
        return 0;
    /* The first sample is taken alone, so that a crash or a hang has one suspect. */
    bool anchored = screen->anchor != GT_NONE && screen->timing.count;
    int missing = samples_deserved(screen) - screen->timing.count;
    int count = 0;
    for (int i = 0; i < missing; i++) {
        if (anchored && i < 2)
            screen->order[count++] = screen->anchor;
        screen->order[count++] = screen->config;
    }
    /* Before dropping a candidate, see that it is not the device that has slowed. */
    if (!count && anchored && !screen->anchor_timing.count)
        screen->order[count++] = screen->anchor;
    return count;
}

void gt_screening_record(gt_screening *screen, const gt_reply *reply)
{
    screen->rounds++;
    for (int i = 0; i < reply->sample_count; i++) {
        if (screen->order[i] == screen->config)
            gt_timing_add(reply->disturbed[i] ? &screen->disturbed : &screen->timing, reply, i);
        else if (!reply->disturbed[i])
            gt_timing_add(&screen->anchor_timing, reply, i);
    }
}
