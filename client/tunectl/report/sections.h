/* The parts of the page. All but the last two take one of the report's families. */
#pragma once

#include "client/tunectl/io/values.h"
#include "client/tunectl/report/html.h"

/* Points and runs past these are not drawn, should a later daemon send more. */
enum { GT_MAX_POINTS = 64, GT_MAX_RUNS = 128 };

void gt_write_time_charts(FILE *page, const cJSON *family);
void gt_write_winner_table(FILE *page, const cJSON *family);
void gt_write_history(FILE *page, const cJSON *family);
void gt_write_effects(FILE *page, const cJSON *family, bool open);
void gt_write_comparisons(FILE *page, const cJSON *report);
void gt_write_failures(FILE *page, const cJSON *report);
