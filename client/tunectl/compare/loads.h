/* A load: requests of one size that reach an engine all at once. */
#pragma once

#include <stdint.h>

#include "schema/util/error.h"

enum { GT_MAX_LOADS = 16, GT_STANDARD_LOADS = 3 };

typedef struct {
    char name[32];
    int64_t requests, prompt_tokens, output_tokens;
} gt_load;

extern const gt_load gt_standard_loads[GT_STANDARD_LOADS];

/* A standard load's name, or REQUESTS,PROMPT,OUTPUT. */
bool gt_load_parse(const char *text, gt_load *load, gt_error *error);
