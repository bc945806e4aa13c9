/* Just enough JSON to find where values start and end; callers bring their own parser. */
#pragma once

/* The end of the value at `text`, after any white space around it. NULL if it is cut short or its
 * brackets do not pair up. What lies between them is not checked. */
const char *gt_skip_json(const char *text);

/* Cuts a JSON-RPC response down to its result (GPUTUNE_OK) or its error (GPUTUNE_REFUSED), in
 * place. GPUTUNE_PROTOCOL if it has neither. */
int gt_unwrap_reply(char *line);
