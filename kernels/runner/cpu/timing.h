/* Times a function on a core that other programs also use. */
#pragma once

#include <time.h>

#include "kernels/runner/backend.h"

typedef void gt_timed_function(void *argument);

/* The thread's own clock, which stops while others have the core, if it ticks finely enough.
 * Else the wall clock. */
clockid_t gt_timing_choose_clock(void);

/* The time of one call with warm caches. */
gt_sample gt_timing_sample(clockid_t clock, gt_timed_function *function, void *argument);

/* Noise only ever adds time, so a sample is the fastest of its slices. It is disturbed if most
 * of them were far slower. */
gt_sample gt_timing_summarize(const double *slices_us, int count);
