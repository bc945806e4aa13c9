/* Text as a terminal shows it. Needs the UTF-8 locale that gt_screen_open sets. */
#pragma once

#include <stddef.h>

/* A copy that cannot steer a terminal: control characters, direction overrides and broken UTF-8
 * become visible escapes such as \x1b. The caller frees it. */
char *gt_harmless(const char *text);

/* Terminal columns that harmless text takes. */
int gt_text_width(const char *text);

/* Bytes of harmless `text` that fit in `width` columns, at least one character. Breaks before a
 * space where there is one. */
size_t gt_text_fit(const char *text, int width);
