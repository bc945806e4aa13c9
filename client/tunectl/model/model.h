/* A model's expert layer, from its Hugging Face config.json. */
#pragma once

#include "schema/util/json.h"

/* Sizes that the user gave stay 0 here, and `dtype` is NULL if it was not understood. */
typedef struct {
    int64_t experts, topk, hidden, intermediate;
    int64_t shared_experts;
    const char *dtype; /* a static string */
    int64_t block_n, block_k;
    char architecture[80];
    cJSON *notes; /* strings: what was assumed */
} gt_model;

/* The path of the config.json that a file, a folder or a name in the Hugging Face cache stands
 * for. The caller frees it. NULL on failure. */
char *gt_model_locate(const char *name, gt_error *error);

/* `given` is the object of axes on the command line, whose fields need not be understood. Unless
 * `need_dtype`, nor need the dtype. Free `model` even on failure. */
bool gt_model_read(const char *name, const cJSON *given, bool need_dtype, gt_model *model,
                   gt_error *error);
void gt_model_free(gt_model *model);
