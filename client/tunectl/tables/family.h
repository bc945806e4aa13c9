/* vLLM's tables for kernels other than the expert layer's. A family is a rule for its files' names,
 * and the axes that key their nested objects. */
#pragma once

#include "client/tunectl/io/values.h"

enum { GT_FAMILY_LEVELS = 5, GT_FAMILY_KEYS = 8 };

typedef struct {
    const char *axis;
    int offset; /* of a key from the axis's value */
} gt_family_level;

typedef struct {
    const char *op;
    gt_family_level levels[GT_FAMILY_LEVELS + 1]; /* outermost first; a NULL axis ends them */
    const char *keys[GT_FAMILY_KEYS];             /* that every row must have; NULL ends them */
    const char *bucket;                           /* the axis that the op sweeps */
    int64_t least, most;                          /* of the sweep */
    const char *separators;                       /* what a GPU's name has '_' for */
    const char *shipped; /* its folder, from that of the expert layer's tables; or NULL */
    /* `device` is as the file spells it. The caller frees the name. */
    char *(*print_name)(const cJSON *shape, const char *device);
    /* Adds the axes in the name to `shape`, and returns the device, which the caller frees. NULL if
     * the name is not this family's. */
    char *(*parse_name)(const char *name, cJSON *shape);
    /* Optional: adds to a table what the engine would fail without. */
    void (*complete)(cJSON *table);
} gt_family;

/* Ends with a NULL op. */
extern const gt_family gt_families[];

/* Each returns NULL if there is none. */
const gt_family *gt_family_of_op(const char *op);
const gt_family *gt_family_of_file(const char *path);

/* The caller frees these. NULL if no file's name can hold the target. */
char *gt_family_device(const gt_family *family, const char *target);
char *gt_family_file_name(const gt_family *family, const cJSON *shape, const char *target);
