/* Base64 with padding (RFC 4648), for bytes inside JSON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Of the text for `count` bytes, with its NUL. */
#define GT_BASE64_SIZE(count) (((count) + 2) / 3 * 4 + 1)

void gt_base64_encode(const unsigned char *bytes, size_t count, char *text);
/* `bytes` needs no more room than `text` has. False if the text is malformed. */
bool gt_base64_decode(const char *text, unsigned char *bytes, size_t *count);
