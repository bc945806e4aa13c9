/* Just enough JSON to find where values start and end; callers bring their own parser. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The end of the value at `text`, after any white space around it. NULL if it is cut short or its
 * brackets do not pair up. What lies between them is not checked. */
const char *gt_skip_json(const char *text);

/* Where the value of an object's member starts, or NULL. */
const char *gt_member(const char *object, const char *name);
/* 0 unless the member is an integer. */
int64_t gt_member_int(const char *object, const char *name);
/* Copies as much of a string member as fits. False, with "", if there is none. */
bool gt_member_text(const char *object, const char *name, char *out, size_t size);

/* Cuts a JSON-RPC response down to its result (GPUTUNE_OK) or its error (GPUTUNE_REFUSED), in
 * place. GPUTUNE_PROTOCOL if it has neither. */
int gt_unwrap_reply(char *line);
