/* JSON-RPC 2.0 messages. No I/O. */
#pragma once

#include <cJSON.h>

#include "daemon/server/methods/call.h"

/* The request on a line, or else NULL and the response that refuses it. */
cJSON *gt_envelope_open(const char *line, size_t length, cJSON **refusal);

/* Responses. `id` may be NULL, and `result` is taken. */
cJSON *gt_envelope_result(const cJSON *id, cJSON *result);
cJSON *gt_envelope_error(const cJSON *id, gt_rpc_code code, const char *message);
