#pragma once

#include <stdio.h>

#include "schema/util/json.h"

/* The result of `metrics` in Prometheus's text format, version 0.0.4. */
void gt_write_prometheus(FILE *file, const cJSON *metrics);
