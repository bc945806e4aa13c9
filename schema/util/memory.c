#include "schema/util/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

void *gt_must(void *pointer)
{
    if (!pointer) {
        fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
        _Exit(EXIT_FAILURE);
    }
    return pointer;
}

void *gt_alloc(size_t size)
{
    return gt_alloc_array(1, size);
}

void *gt_alloc_array(size_t count, size_t item_size)
{
    return gt_must(calloc(count ? count : 1, item_size ? item_size : 1));
}

void *gt_resize(void *block, size_t size)
{
    return gt_must(realloc(block, size ? size : 1));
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
