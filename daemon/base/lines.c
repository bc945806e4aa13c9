#include "daemon/base/lines.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

void gt_lines_add(gt_lines *lines, const char *bytes, size_t count)
{
    if (count == 0)
        return;
    if (lines->start > 0) {
        memmove(lines->data, lines->data + lines->start, lines->end - lines->start);
        lines->scanned -= lines->start;
        lines->end -= lines->start;
        lines->start = 0;
    }
    if (lines->end + count > lines->capacity) {
        lines->capacity = (lines->end + count) * 3 / 2;
        lines->data = gt_resize(lines->data, lines->capacity);
    }
    memcpy(lines->data + lines->end, bytes, count);
    lines->end += count;
}

static bool blank(const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (line[i] != ' ' && line[i] != '\t' && line[i] != '\r')
            return false;
    return true;
}

gt_line_status gt_lines_next(gt_lines *lines, const char **line, size_t *length)
{
    while (lines->scanned < lines->end) {
        char *newline = memchr(lines->data + lines->scanned, '\n', lines->end - lines->scanned);
        if (!newline)
            break;
        *line = lines->data + lines->start;
        *length = (size_t)(newline - *line);
        lines->start = lines->scanned = lines->start + *length + 1;
        if (lines->skipping)
            lines->skipping = false;
        else if (*length > GT_MAX_LINE)
            return GT_LINE_TOO_LONG;
        else if (!blank(*line, *length))
            return GT_LINE_READY;
    }
    lines->scanned = lines->end;
    bool too_long = !lines->skipping && lines->end - lines->start > GT_MAX_LINE;
    bool skipping = lines->skipping || too_long;
    if (skipping || lines->start == lines->end) /* an idle stream holds no memory */
        gt_lines_free(lines);
    lines->skipping = skipping;
    return too_long ? GT_LINE_TOO_LONG : GT_LINE_NONE;
}

void gt_lines_free(gt_lines *lines)
{
    free(lines->data);
    *lines = (gt_lines){0};
}
