/* A model's expert layer, from its Hugging Face config.json. */
#pragma once

#include "client/tunectl/model/layer.h"

enum { GT_ARCHITECTURE_SIZE = 80 };

typedef struct {
    gt_layer layer; /* unsplit. Its dtype is NULL if the weights' type was not understood */
    gt_error foreign_weights; /* names their type, if it is one that no op has */
    bool refinable;           /* its block scales go through the engines' own fp8 method */
    bool splits_by_groups;    /* vLLM deals out whole groups, so the last GPU may get fewer */
    int64_t shared_experts;
    int64_t shared_width; /* 0 unless stated */
    char architecture[GT_ARCHITECTURE_SIZE];
    char text_architecture[GT_ARCHITECTURE_SIZE]; /* of the language model inside, or the same */
    cJSON *notes;                                 /* strings: what was assumed */
} gt_model;

/* The path of the config.json that a file, a folder or a name in the Hugging Face cache stands
 * for. The caller frees it. NULL on failure. */
char *gt_model_locate(const char *name, gt_error *error);

/* `given` is the object of axes on the command line, whose fields need not be understood. Unless
 * `need_dtype`, nor need the dtype. Free `model` even on failure. */
bool gt_model_read(const char *name, const cJSON *given, bool need_dtype, gt_model *model,
                   gt_error *error);
void gt_model_free(gt_model *model);

/* Adds a note, unless it is there. */
void gt_model_note(const gt_model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
