/* The names of vLLM's and SGLang's tables:
 * E=8,N=1792,device_name=NVIDIA_H200[,dtype=D][,block_shape=[N,K]][,...][_down].json */
#pragma once

#include "client/tunectl/model/model.h"
#include "schema/fields.h"

enum { GT_DEVICE_NAME_SIZE = 128 };

typedef struct {
    int64_t experts, intermediate;
    char device[GT_DEVICE_NAME_SIZE]; /* as the name spells it; may be "" */
    char dtype[GT_TEXT_SIZE];         /* likewise */
    int64_t block_n, block_k;
    bool per_channel;
    char backend[GT_TEXT_SIZE];
    bool down; /* a table for the second product alone */
} gt_moe_name;

/* Takes the name as downloaded, too: with %3D for '=', or .JSON or .json.txt at its end. */
bool gt_moe_name_parse(const char *text, gt_moe_name *name, gt_error *error);
/* The caller frees it. */
char *gt_moe_name_print(const gt_moe_name *name, bool sglang);

/* Where the _down table of the table at `path` is. The caller frees it. */
char *gt_moe_down_path(const char *path);

/* The first such name in a line of an engine's log or in a path, or NULL. The caller frees it. */
char *gt_moe_name_find(const char *text);

/* The table that holds a shape of vllm_moe or sglang_moe. False if no name can hold the target. */
bool gt_moe_name_of(const cJSON *shape, const char *target, bool sglang, gt_moe_name *name);

/* The model's layer that the table is for. Fails if no split of the model has its sizes. */
bool gt_moe_name_layer(const gt_moe_name *name, bool sglang, const gt_model *model, gt_layer *layer,
                       gt_error *error);

/* Why no release of the engines opens a file of this name, or NULL. */
const char *gt_moe_name_unread(const gt_moe_name *name);

/* How the engine spells a target. False if no file name can hold it. */
bool gt_moe_device(const char *target, bool sglang, char device[GT_DEVICE_NAME_SIZE]);

/* Triton's versions as numbers that compare: 3.5.1 is 3005001. `text` starts with the version,
 * written with dots or underscores; 0 if it does not. */
int64_t gt_triton_version(const char *text);
/* The version in the name of the file's folder, or in a runner's toolchain; else 0. */
int64_t gt_triton_folder_version(const char *path);
int64_t gt_toolchain_triton(const char *toolchain);
/* The caller frees it. */
char *gt_triton_version_print(int64_t version, char separator);

/* An imported table's source is "vllm NAME" or "sglang X.Y.Z NAME". The caller frees it. */
char *gt_moe_source_print(const gt_moe_name *name, bool sglang, int64_t triton);
bool gt_moe_source_parse(const char *source, bool sglang, gt_moe_name *name, int64_t *triton);
