/* The result of `tunectl compare`, for people. */
#pragma once

#include "client/tunectl/view/screen.h"
#include "client/tunectl/view/units.h"
#include "schema/util/json.h"

void gt_print_comparison(const gt_screen *screen, const cJSON *result);

/* "+13.7%", of one of a load's figures. */
gt_phrase gt_speedup_words(const cJSON *figure);
