/* Numbers as people read them. NAN stands for "not known" and reads as "". */
#pragma once

#include "schema/util/json.h"

/* Returned by value, so that several fit in one printf. */
typedef struct {
    char text[64];
} gt_phrase;

/* Four significant digits: "812.4 µs", "1.250 ms". */
gt_phrase gt_kernel_time(double microseconds);
/* "0.4s", "42s", "3m 05s", "2h 10m", "3d 4h". */
gt_phrase gt_time_span(double seconds);
/* "just now", "5m ago". Both are seconds since 1970. */
gt_phrase gt_time_ago(double then, double now);
/* "5m ago" for the named time of day. */
gt_phrase gt_age(const cJSON *object, const char *name);
/* How much faster the second is: "+12.5%", or "2.31x" from twice as fast. */
gt_phrase gt_gain(double before_us, double after_us);
gt_phrase gt_percent(double fraction);
gt_phrase gt_byte_size(double bytes);
/* "1 shape", "18 shapes". */
gt_phrase gt_plural(double count, const char *noun);
