/* The entries of doctor's result, which the daemon and tunectl both write. */
#pragma once

#include "schema/util/json.h"

typedef enum { GT_CHECK_OK, GT_CHECK_SKIPPED, GT_CHECK_WARNING, GT_CHECK_FAILED } gt_check_status;

/* Appends to the array `checks`, and returns the entry. `fix` is left out if all is well. */
cJSON *gt_check_add(cJSON *checks, const char *name, gt_check_status status, const char *fix,
                    const char *format, ...) __attribute__((format(printf, 5, 6)));

/* An unknown name reads as a warning. */
gt_check_status gt_check_status_of(const cJSON *check);
