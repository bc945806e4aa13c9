#include "schema/util/decode.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

static const char byte_order_mark[] = "\ufeff", replacement[] = "\ufffd";
enum { DOS_END_OF_FILE = 0x1a, MAX_GROWTH = 3 };

/* Wide text starts with a mark or, in every format that we read, with an ASCII character. */
static const char *wide_encoding(const char *bytes, size_t size)
{
    if (size < 2)
        return NULL;
    if (!bytes[0] && !bytes[1])
        return "UTF-32BE";
    if (!bytes[0] || memcmp(bytes, "\xfe\xff", 2) == 0)
        return "UTF-16BE";
    if (bytes[1] && memcmp(bytes, "\xff\xfe", 2) != 0)
        return NULL;
    return size >= 4 && !bytes[2] && !bytes[3] ? "UTF-32LE" : "UTF-16LE";
}

/* Returns the size in UTF-8. What does not convert ends it with a NUL, which is not text. */
static size_t narrow(const char *encoding, const char *bytes, size_t size, char *text)
{
    char *in = (char *)bytes, *out = text;
    size_t room = MAX_GROWTH * size;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter != -1) {
        iconv(converter, &in, &size, &out, &room);
        iconv_close(converter);
    }
    *out = '\0';
    return (size_t)(out - text) + (size > 0);
}

static bool normalise(const char *at, const char *end, char *text, size_t *size, gt_error *error)
{
    char *out = text;
    size_t line = 1;
    while (end - at >= 3 && memcmp(at, byte_order_mark, 3) == 0)
        at += 3;
    end -= end > at && end[-1] == DOS_END_OF_FILE;
    while (at < end) {
        size_t length = gt_utf8_length(at, (size_t)(end - at));
        if (!*at)
            return gt_fail(error, "line %zu: this is not text; save the file as UTF-8", line);
        if (*at == '\r' || *at == '\n') {
            length += *at == '\r' && at + 1 < end && at[1] == '\n';
            *out++ = '\n';
            line++;
        } else {
            out = length ? mempcpy(out, at, length) : stpcpy(out, replacement);
        }
        at += length ? length : 1;
    }
    *out = '\0';
    if (size)
        *size = (size_t)(out - text);
    return true;
}

char *gt_decode_text(const char *bytes, size_t size, size_t *decoded_size, gt_error *error)
{
    const char *encoding = wide_encoding(bytes, size);
    char *text = reallocarray(NULL, size + 1, MAX_GROWTH);
    char *narrowed = encoding ? reallocarray(NULL, size + 1, MAX_GROWTH) : NULL;
    bool ok = (text && (narrowed || !encoding)) || gt_fail(error, "out of memory");
    if (ok && encoding) {
        size = narrow(encoding, bytes, size, narrowed);
        bytes = narrowed;
    }
    ok = ok && normalise(bytes, bytes + size, text, decoded_size, error);
    free(narrowed);
    if (ok)
        return text;
    free(text);
    return NULL;
}
