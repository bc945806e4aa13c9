/* What the readers of a config.json share. */
#pragma once

#include "client/tunectl/io/json_file.h"
#include "client/tunectl/model/model.h"

enum { GT_MODEL_MAX_SCOPES = 8, GT_MODEL_MAX_MIB = 16 };

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    char *path;
    gt_json_file file;
    const cJSON *scopes[GT_MODEL_MAX_SCOPES]; /* the objects that hold fields, innermost first */
    int scope_count;
    gt_model *model;
    gt_error *error;
} gt_model_reader;

/* Set `error` first, and the rest to zeros. Close the reader even on failure. */
bool gt_model_reader_open(gt_model_reader *reader, const char *name);
void gt_model_reader_close(gt_model_reader *reader);

/* The member of `scope`, unless it is missing or null. */
const cJSON *gt_model_stated(const cJSON *scope, const char *name);

/* The innermost field of that name that is not null, or NULL. */
const cJSON *gt_model_field(const gt_model_reader *reader, const char *name);

/* "" unless the field is a string. */
const char *gt_model_text(const gt_model_reader *reader, const char *name);

/* A whole number, even in quotes, or a list that has the same one for every layer. */
bool gt_model_count(const cJSON *item, int64_t *value);

/* Whether the item, which may be NULL, is that string or one of those, in any case. */
bool gt_model_is_text(const cJSON *item, const char *text);
bool gt_model_is_any(const cJSON *item, const char *const *texts);

/* Fails because `item` of `file` gives the experts a type that no op has. `prefix` goes before its
 * name, and `reason` may be NULL. */
bool gt_model_unsupported(const gt_model_reader *reader, const gt_json_file *file,
                          const char *prefix, const cJSON *item, const char *reason);

/* The prefix for a member of a compressed-tensors group. */
extern const char gt_model_in_group[];

/* The spellings of the number of routed experts, then NULL. */
extern const char *const gt_model_expert_counts[];
