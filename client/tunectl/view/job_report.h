/* What a finished job found. */
#pragma once

#include "client/tunectl/view/screen.h"
#include "schema/json.h"

/* `job` is the result of "watch". The manifest `op`, which may be NULL, orders the columns. */
void gt_print_job_report(const gt_screen *screen, const cJSON *job, const cJSON *op);

gt_style gt_job_style(const cJSON *job);
