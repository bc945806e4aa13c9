/* A finished bench in the long form of Intel's Triton benchmark reports: a row for each figure. */
#pragma once

#include <stdio.h>

#include "schema/util/json.h"

void gt_write_bench_csv(FILE *file, const cJSON *jobs);
