/* The result of `report` as one HTML page, with no script and nothing to fetch. */
#pragma once

#include <stdio.h>

#include "schema/util/json.h"

void gt_write_report_page(FILE *page, const cJSON *report);
