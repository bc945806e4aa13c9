/* The names of vLLM's and SGLang's tables:
 * E=8,N=1792,device_name=NVIDIA_H200[,dtype=D][,block_shape=[N,K]][,...][_down].json */
#pragma once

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

/* How the engine spells a target. False if no file name can hold it. */
bool gt_moe_device(const char *target, bool sglang, char device[GT_DEVICE_NAME_SIZE]);

/* Triton's versions as numbers that compare: 3.5.1 is 3005001. `text` starts with the version,
 * written with dots or underscores; 0 if it does not. */
int64_t gt_triton_version(const char *text);
/* The caller frees it. */
char *gt_triton_version_print(int64_t version, char separator);

/* An imported table's source is "vllm NAME" or "sglang X.Y.Z NAME". The caller frees it. */
char *gt_moe_source_print(const gt_moe_name *name, bool sglang, int64_t triton);
bool gt_moe_source_parse(const char *source, bool sglang, gt_moe_name *name, int64_t *triton);
