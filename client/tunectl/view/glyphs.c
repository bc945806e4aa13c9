#include "client/tunectl/view/glyphs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { LAST_CHARACTER = 0x10ffff };

typedef struct {
    uint32_t code;
    size_t length;
    bool broken;
} glyph;

static glyph glyph_at(const char *text)
{
    wchar_t code = 0;
    size_t available = strnlen(text, 4);
    size_t length = mbrtowc(&code, text, available, &(mbstate_t){0});
    if (length > available || code > LAST_CHARACTER)
        return (glyph){.code = (unsigned char)*text, .length = 1, .broken = true};
    return (glyph){.code = (uint32_t)code, .length = length};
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
