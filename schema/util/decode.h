/* Text files as editors and spreadsheets save them. */
#pragma once

#include <stddef.h>

#include "schema/util/error.h"

/* Returns the text as UTF-8 with "\n" line ends, no byte order mark and a closing NUL; free it.
 * Reads UTF-8, UTF-16 and UTF-32, with or without a mark. A stray byte in UTF-8 becomes U+FFFD.
 * NULL for binary data. `decoded_size` may be NULL. */
char *gt_decode_text(const char *bytes, size_t size, size_t *decoded_size, gt_error *error);
