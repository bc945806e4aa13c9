#include "schema/util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool gt_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size);
    size_t kept = length < size ? length : size - 1;
    memmove(out, text, kept);
    out[kept] = '\0';
    return kept == length;
}

bool gt_append(char *out, size_t size, const char *format, ...)
{
    size_t used = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(out + used, size - used, format, arguments);
    va_end(arguments);
    return wanted >= 0 && (size_t)wanted < size - used;
}

char gt_lower(char c)
{
    if (c >= 'A' && c <= 'Z')
        return (char)(c - 'A' + 'a');
    return c;
}

bool gt_equal_nocase(const char *a, const char *b)
{
    while (*a && gt_lower(*a) == gt_lower(*b)) {
        a++;
        b++;
    }
    return *a == '\0' && *b == '\0';
}

bool gt_parse_int(const char *text, int64_t *value)
{
    bool negative = *text == '-';
    if (*text == '-' || *text == '+')
        text++;
    if (!*text)
        return false;
    int64_t sum = 0;
    for (; *text; text++) {
        int digit = *text - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, negative ? -digit : digit, &sum))
            return false;
    }
    *value = sum;
    return true;
}

size_t gt_utf8_length(const char *text, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fu);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void gt_utf8_repair(char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        size_t length = gt_utf8_length(text, left);
        if (length == 0) {
            *text = '?';
            length = 1;
        }
        text += length;
        left -= length;
    }
}

size_t gt_control_length(const char *text, uint32_t *code)
{
    size_t length = *text ? gt_utf8_length(text, strnlen(text, 4)) : 0;
    uint32_t point = (unsigned char)*text & (length > 1 ? 0x7fu >> length : 0x7fu);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | ((unsigned char)text[i] & 0x3fu);
    if (code)
        *code = point;
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool moves_text = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return control || moves_text ? length : 0;
}

void gt_mask_controls(char *text, const char *kept)
{
    char *out = text;
    while (*text) {
        size_t length = strchr(kept, *text) ? 0 : gt_control_length(text, NULL);
        *out++ = (char)(length ? '?' : *text);
        text += length ? length : 1;
    }
    *out = '\0';
}

uint64_t gt_hash(uint64_t hash, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}
