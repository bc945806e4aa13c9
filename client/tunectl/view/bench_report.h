#pragma once

#include "client/tunectl/view/screen.h"
#include "schema/util/json.h"

/* A finished bench: a table and a geomean for each series. `op` may be NULL. */
void gt_print_bench_report(const gt_screen *screen, const cJSON *job, const cJSON *op);
