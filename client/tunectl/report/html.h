/* The only way into the report's page, so that no text can become markup. */
#pragma once

#include <stdio.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/units.h"

/* As fprintf, knowing only %s, %d, %.Nf and %%. Every %s is escaped, for text and for attributes in
 * double quotes. */
void gt_html(FILE *page, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A shape or config as "a=1 b=x". */
void gt_html_fields(FILE *page, const cJSON *fields);
/* A number, boolean or string. */
void gt_html_value(FILE *page, const cJSON *value);

/* "12,345". */
gt_phrase gt_grouped(double count);
/* "1.5K" for 1536, and "1000" for 1000: short, but never rounded. */
gt_phrase gt_short_count(double count);
/* The named time of day as "2026-01-31 09:30". */
gt_phrase gt_minute(const cJSON *object, const char *name);
