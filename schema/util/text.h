/* String helpers that ignore the locale, because they also run inside other people's programs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GT_HASH_START UINT64_C(0xcbf29ce484222325)

/* False if `text` had to be cut to fit. */
bool gt_copy(char *out, size_t size, const char *text);

/* Appends to the string in `out`. False if it had to be cut. */
bool gt_append(char *out, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

char gt_lower(char c);
bool gt_equal_nocase(const char *a, const char *b);

/* Decimal digits with an optional sign, and nothing else. False on overflow. */
bool gt_parse_int(const char *text, int64_t *value);

/* Bytes in the well-formed UTF-8 character at `text`, or 0. */
size_t gt_utf8_length(const char *text, size_t available);

/* Replaces every byte that is not part of a well-formed character with '?'. */
void gt_utf8_repair(char *text);

/* Bytes in the character at `text` if it can steer a terminal, or else 0: a control character, a
 * line separator or a change of direction. `code` (may be NULL) gets its code point. */
size_t gt_control_length(const char *text, uint32_t *code);

/* Replaces each such character with '?', unless it is among the ASCII ones in `kept`. */
void gt_mask_controls(char *text, const char *kept);

/* 64-bit FNV-1a. Stored hashes depend on it, so it never changes. */
uint64_t gt_hash(uint64_t hash, const void *data, size_t size);
