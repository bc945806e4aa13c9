#include "schema/util/decode.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

enum { BYTE_ORDER_MARK = 0xfeff, DOS_END_OF_FILE = 0x1a, NOT_A_CHARACTER = 0x110000 };

typedef struct {
    const unsigned char *at;
    const unsigned char *end;
    int width; /* bytes in a code unit */
    bool big_endian;
    bool utf8;
} source;

static uint32_t peek_unit(const source *in)
{
    if (in->end - in->at < in->width)
        return NOT_A_CHARACTER;
    uint32_t unit = 0;
    for (int i = 0; i < in->width; i++)
        unit = unit << 8 | in->at[in->big_endian ? i : in->width - 1 - i];
    return unit;
}

static bool all_utf8(const char *bytes, size_t size)
{
    for (size_t at = 0, step; at < size; at += step) {
        step = gt_utf8_length(bytes + at, size - at);
        if (step == 0)
            return false;
    }
    return true;
}

/* Wide text starts with a mark or, in every format that we read, with an ASCII character. */
static source detect(const char *bytes, size_t size)
{
    source in = {.at = (const unsigned char *)bytes, .end = (const unsigned char *)bytes + size};
    for (in.width = 4; in.width > 1; in.width /= 2)
        for (int big = 0; big < 2; big++) {
            in.big_endian = big;
            uint32_t first = peek_unit(&in);
            if (first == BYTE_ORDER_MARK || (first > 0 && first < 0x80))
                return in;
        }
    in.utf8 = all_utf8(bytes, size);
    while (in.end - in.at >= 3 && memcmp(in.at, "\xef\xbb\xbf", 3) == 0)
        in.at += 3;
    return in;
}

static uint32_t from_windows_1252(uint32_t byte)
{
    static const uint16_t unlike_latin_1[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
    return byte >= 0x80 && byte < 0xa0 ? unlike_latin_1[byte - 0x80] : byte;
}

static uint32_t take_unit(source *in)
{
    uint32_t unit = peek_unit(in);
    in->at = in->end - in->at < in->width ? in->end : in->at + in->width;
    return unit;
}

/* The next character, or with UTF-8 the next byte. */
static uint32_t take_code(source *in)
{
    uint32_t code = take_unit(in);
    if (in->width == 1)
        return in->utf8 ? code : from_windows_1252(code);
    if (code < 0xd800 || code > 0xdfff)
        return code;
    uint32_t low = take_unit(in);
    if (in->width != 2 || code > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return NOT_A_CHARACTER;
    return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
}

static char *put_utf8(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[following] | code >> (6 * following));
    while (following-- > 0)
        *out++ = (char)(0x80 | (code >> (6 * following) & 0x3f));
    return out;
}

static bool transcode(source in, char *text, size_t *size, gt_error *error)
{
    char *out = text;
    size_t line = 1;
    while (in.at < in.end) {
        uint32_t code = take_code(&in);
        if (code == 0 || code >= NOT_A_CHARACTER)
            return gt_fail(error, "line %zu: this is not text; save the file as UTF-8", line);
        if ((code == '\r' && peek_unit(&in) == '\n') || (code == BYTE_ORDER_MARK && out == text) ||
            (code == DOS_END_OF_FILE && in.at == in.end))
            continue;
        if (code == '\r')
            code = '\n';
        line += code == '\n';
        if (in.utf8)
            *out++ = (char)code;
        else
            out = put_utf8(out, code);
    }
    *out = '\0';
    if (size)
        *size = (size_t)(out - text);
    return true;
}

char *gt_decode_text(const char *bytes, size_t size, size_t *decoded_size, gt_error *error)
{
    char *text = size < SIZE_MAX / 3 ? malloc(3 * size + 1) : NULL;
    if (!text) {
        gt_error_set(error, "out of memory");
        return NULL;
    }
    if (transcode(detect(bytes, size), text, decoded_size, error))
        return text;
    free(text);
    return NULL;
}
