/* Allocation for our own programs, which end when memory runs out: all that they have acknowledged
 * is stored. The libraries live in other people's processes, so they return errors instead. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

/* Returns `pointer`, or exits with a message if it is NULL. */
void *gt_must(void *pointer) __attribute__((returns_nonnull));

/* Zeroed. A size may be 0. */
void *gt_alloc(size_t size) __attribute__((returns_nonnull));
void *gt_alloc_array(size_t count, size_t item_size) __attribute__((returns_nonnull));
void *gt_resize(void *block, size_t size) __attribute__((returns_nonnull));

/* Returns `items`, moved if need be, with room for `count` + 1 of them. */
void *gt_make_room(void *items, size_t item_size, size_t count, size_t *capacity);

/* The caller frees the result. */
char *gt_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *gt_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Appends to the allocated `*text`, after `separator` unless that text is empty. */
void gt_extend(char **text, const char *separator, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
