#include "client/tunectl/memory.h"

#include <stdio.h>
#include <stdlib.h>

void *gt_must(void *pointer)
{
    if (!pointer) {
        fputs("tunectl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return pointer;
}

void *gt_make_room(void *items, size_t item_size, size_t count, size_t *capacity)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 16;
    return gt_must(reallocarray(items, *capacity, item_size));
}

char *gt_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return gt_must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *gt_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void gt_extend(char **text, const char *separator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *tail = gt_vformat(format, arguments);
    va_end(arguments);
    char *joined = gt_format("%s%s%s", *text, **text ? separator : "", tail);
    free(tail);
    free(*text);
    *text = joined;
}
