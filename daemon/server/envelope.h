/* JSON-RPC 2.0 messages. No I/O. */
#pragma once

#include <cJSON.h>

typedef enum {
    GT_RPC_PARSE = -32700,
    GT_RPC_REQUEST = -32600,
    GT_RPC_METHOD = -32601,
    GT_RPC_BAD_INPUT = -32602,
    GT_RPC_FAILED = 1,
    GT_RPC_NO_WINNER = 3,
    GT_RPC_DENIED = 6,
} gt_rpc_code;

/* The request on a line, or else NULL and the response that refuses it. */
cJSON *gt_envelope_open(const char *line, size_t length, cJSON **refusal);

/* Responses. `id` may be NULL, and `result` is taken. */
cJSON *gt_envelope_result(const cJSON *id, cJSON *result);
cJSON *gt_envelope_error(const cJSON *id, gt_rpc_code code, const char *message);
