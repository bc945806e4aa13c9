/* Who may call what (docs/operators/access.md). */
#pragma once

#include "daemon/base/callers.h"

typedef enum {
    GT_ACCESS_NOBODY,   /* what a method gets if its class is left out */
    GT_ACCESS_READ,     /* anyone; changes no result */
    GT_ACCESS_QUOTA,    /* anyone; its jobs must name the caller in gt_job_options */
    GT_ACCESS_OWNER,    /* anyone; the method must check whose job it is */
    GT_ACCESS_OPERATOR, /* operators alone */
} gt_access;

/* `action` is the subject of the refusal, such as "pause". */
bool gt_access_allows(gt_access access, const gt_caller *caller, const char *action,
                      gt_error *error);
