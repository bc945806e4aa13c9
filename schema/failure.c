#include "schema/failure.h"

#include <string.h>

#include "schema/util/text.h"

static const char *const names[] = {"ok",     "invalid", "compile", "wrong",
                                    "memory", "error",   "crash",   "timeout"};

const char *gt_why_name(gt_why why)
{
    return names[why];
}

gt_why gt_why_parse(const char *name)
{
    for (size_t why = GT_WHY_INVALID; name && why < GT_COUNT(names); why++)
        if (strcmp(name, names[why]) == 0)
            return (gt_why)why;
    return GT_WHY_ERROR;
}
