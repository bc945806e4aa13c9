#include "client/tunectl/view/glyphs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

typedef struct {
    uint32_t code;
    size_t length;
    bool broken;
} glyph;

static glyph glyph_at(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = gt_utf8_length(text, strnlen(text, 4));
    if (length <= 1)
        return (glyph){.code = bytes[0], .length = 1, .broken = length == 0};
    uint32_t code = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (bytes[i] & 0x3fu);
    return (glyph){.code = code, .length = length};
}

char *gt_harmless(const char *text)
{
    size_t size = 4 * strlen(text) + 1;
    char *copy = gt_must(calloc(size, 1));
    size_t used = 0;
    while (*text) {
        glyph next = glyph_at(text);
        if (next.code == '\t') {
            copy[used++] = ' ';
        } else if (next.broken || gt_control_length(text, NULL)) {
            used += (size_t)snprintf(copy + used, size - used,
                                     next.code > 0xff ? "\\u%04x" : "\\x%02x", next.code);
        } else {
            memcpy(copy + used, text, next.length);
            used += next.length;
        }
        text += next.length;
    }
    return copy;
}

static int glyph_width(glyph next)
{
    int width = wcwidth((wchar_t)next.code);
    return width < 0 ? 1 : width;
}

int gt_text_width(const char *text)
{
    int width = 0;
    while (*text) {
        glyph next = glyph_at(text);
        width += glyph_width(next);
        text += next.length;
    }
    return width;
}

size_t gt_text_fit(const char *text, int width)
{
    size_t end = 0;
    size_t last_space = 0;
    while (text[end]) {
        if (text[end] == ' ')
            last_space = end;
        glyph next = glyph_at(text + end);
        width -= glyph_width(next);
        if (width < 0 && end > 0)
            return last_space ? last_space : end;
        end += next.length;
    }
    return end;
}
