/* Why a runner's request failed. The names are part of the runner protocol and are stored. */
#pragma once

#include "schema/util/error.h"

typedef enum {
    GT_WHY_NONE, /* it succeeded */
    GT_WHY_INVALID,
    GT_WHY_COMPILE,
    GT_WHY_WRONG,
    GT_WHY_MEMORY,
    GT_WHY_ERROR,
    GT_WHY_CRASH, /* the last two come from the daemon */
    GT_WHY_TIMEOUT,
} gt_why;

const char *gt_why_name(gt_why why);
/* Unknown names, and "ok", read as GT_WHY_ERROR. */
gt_why gt_why_parse(const char *name);

/* For `return gt_refuse(GT_WHY_INVALID, error, format, ...)`. */
#define gt_refuse(why, ...) (gt_error_set(__VA_ARGS__), (why))
