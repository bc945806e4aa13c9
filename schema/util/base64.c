#include "schema/util/base64.h"

#include <stdint.h>
#include <string.h>

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void gt_base64_encode(const unsigned char *bytes, size_t count, char *text)
{
    for (size_t at = 0; at < count; at += 3) {
        size_t left = count - at;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < left ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *text++ = (char)(i <= left ? DIGITS[group >> (18 - 6 * i) & 63] : '=');
    }
    *text = '\0';
}

bool gt_base64_decode(const char *text, unsigned char *bytes, size_t *count)
{
    size_t digits = strspn(text, DIGITS);
    size_t padding = strspn(text + digits, "=");
    if (text[digits + padding] || padding > 2 || (digits + padding) % 4 != 0)
        return false;
    unsigned char values[256] = {0};
    for (unsigned char i = 0; i < 64; i++)
        values[(unsigned char)DIGITS[i]] = i;
    uint32_t group = 0;
    int bits = 0;
    *count = 0;
    for (size_t i = 0; i < digits; i++) {
        group = group << 6 | values[(unsigned char)text[i]];
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[(*count)++] = (unsigned char)(group >> bits);
        }
    }
    return true;
}
