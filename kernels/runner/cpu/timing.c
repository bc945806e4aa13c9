#include "kernels/runner/cpu/timing.h"

#include <math.h>

enum {
    MAX_SLICES = 5,
    SHORTEST_SLICE_US = 100, /* long enough to hide the cost of reading the clock */
    SAMPLE_US = 20000,       /* slow functions get fewer slices */
    MAX_CALLS = 1 << 20,
};

#define FAR_SLOWER 1.25

static double now_us(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

clockid_t gt_timing_choose_clock(void)
{
    /* Sandboxes claim nanoseconds for a thread clock that moves only every 10 ms. */
    enum { READINGS = 32 };
    int moved = 0;
    for (int i = 0; i < READINGS; i++) {
        double before = now_us(CLOCK_THREAD_CPUTIME_ID);
        moved += now_us(CLOCK_THREAD_CPUTIME_ID) > before;
    }
    return moved > READINGS / 2 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
}

static double time_calls(clockid_t clock, gt_timed_function *function, void *argument, int calls)
{
    double start = now_us(clock);
    for (int i = 0; i < calls; i++)
        function(argument);
    return now_us(clock) - start;
}

gt_sample gt_timing_summarize(const double *slices_us, int count)
{
    gt_sample sample = {.time_us = INFINITY};
    for (int i = 0; i < count; i++)
        sample.time_us = fmin(sample.time_us, slices_us[i]);
    int slow = 0;
    for (int i = 0; i < count; i++)
        slow += slices_us[i] > FAR_SLOWER * sample.time_us;
    sample.disturbed = 2 * slow > count || sample.time_us <= 0;
    return sample;
}

gt_sample gt_timing_sample(clockid_t clock, gt_timed_function *function, void *argument)
{
    /* Finding the number of calls in a slice also warms the caches. */
    int calls = 1;
    double slice_us = time_calls(clock, function, argument, calls);
    if (slice_us > SAMPLE_US)
        return gt_timing_summarize(&slice_us, 1);
    while (slice_us < SHORTEST_SLICE_US && calls < MAX_CALLS) {
        calls *= 2;
        slice_us = time_calls(clock, function, argument, calls);
    }
    double slices_us[MAX_SLICES];
    int count = 0;
    for (double spent_us = 0; count < MAX_SLICES && spent_us < SAMPLE_US; spent_us += slice_us) {
        slice_us = time_calls(clock, function, argument, calls);
        slices_us[count++] = slice_us / calls;
    }
    return gt_timing_summarize(slices_us, count);
}
