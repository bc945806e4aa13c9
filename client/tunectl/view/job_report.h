/* What a finished job found. */
#pragma once

#include "client/tunectl/view/screen.h"
#include "client/tunectl/view/spread.h"

/* `job` is the result of "watch". The manifest `op`, which may be NULL, orders the columns. */
void gt_print_job_report(const gt_screen *screen, const cJSON *job, const cJSON *op,
                         bool with_configs);

gt_style gt_style_of_job(const cJSON *job);
/* The part of the report with failures, notes and the log. */
void gt_print_job_remarks(const gt_screen *screen, const cJSON *job, const gt_spread *shapes);
