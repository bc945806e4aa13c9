/* The runner protocol's requests and replies as JSON (docs/authors/runners.md). No I/O. */
#pragma once

#include <cJSON.h>

#include "daemon/store/store.h"
#include "daemon/tune/tuner.h"

enum { GT_MAX_REPLY_SEEDS = 32 };

typedef struct {
    char target[GT_LABEL_SIZE];
    char kernel[GT_LABEL_SIZE];
    char toolchain[GT_LABEL_SIZE];
    char arch[GT_LABEL_SIZE];
} gt_hello;

/* A reply with the storage that it points into. */
typedef struct {
    gt_reply reply;
    gt_error message;
    gt_config default_config;
    gt_config seeds[GT_MAX_REPLY_SEEDS];
} gt_parsed_reply;

cJSON *gt_request_hello(const gt_op *op);
cJSON *gt_request_compile(const gt_op *op, const char *arch, const gt_compile *compile);
/* NULL unless the step is one for the runner. */
cJSON *gt_request_step(const gt_op *op, const gt_step *step);

bool gt_read_hello(const cJSON *reply, gt_hello *hello, gt_error *error);
/* Fills a zeroed `parsed` from a successful reply. A malformed one becomes GT_WHY_ERROR. */
void gt_read_reply(gt_step_kind kind, const cJSON *reply, gt_parsed_reply *parsed);
