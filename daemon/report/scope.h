/* What a report is about. */
#pragma once

#include "daemon/store/store.h"

typedef struct {
    const char *op; /* this and `target`: NULL for any */
    const char *target;
    gt_shape axes; /* values that a family must have */
} gt_report_scope;
