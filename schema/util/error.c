#include "schema/util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "schema/util/text.h"

void gt_error_set(gt_error *error, const char *format, ...)
{
    if (!error)
        return;
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    gt_utf8_repair(message);
    /* Messages quote their input, and end up on terminals. */
    gt_mask_controls(message, "\n\t");
    memcpy(error->message, message, strlen(message) + 1);
}
