#include "schema/checks.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "schema/util/text.h"

static const char *const status_names[] = {"ok", "skipped", "warning", "failed"};

cJSON *gt_check_add(cJSON *checks, const char *name, gt_check_status status, const char *fix,
                    const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    gt_utf8_repair(message);

    cJSON *check = cJSON_CreateObject();
    cJSON_AddStringToObject(check, "check", name);
    cJSON_AddStringToObject(check, "status", status_names[status]);
    cJSON_AddStringToObject(check, "message", message);
    if (fix && status != GT_CHECK_OK)
        cJSON_AddStringToObject(check, "fix", fix);
    cJSON_AddItemToArray(checks, check);
    return check;
}

gt_check_status gt_check_status_of(const cJSON *check)
{
    for (size_t i = 0; i < GT_COUNT(status_names); i++)
        if (strcmp(gt_json_text(check, "status", ""), status_names[i]) == 0)
            return (gt_check_status)i;
    return GT_CHECK_WARNING;
}
