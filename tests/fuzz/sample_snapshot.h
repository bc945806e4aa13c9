/* A snapshot of fused_moe with several versions of one table. Each winner is
 * "kind=team tokens=BUCKET wide=true". */
#pragma once

#include <stddef.h>

#define SAMPLE_TARGET "NVIDIA H200"
#define SAMPLE_UUID "GPU-1b2c3d4e"
#define SAMPLE_AXES "experts=8 topk=2 hidden=64 intermediate=64 dtype=bf16"

typedef struct {
    unsigned char *bytes;
    size_t size;
    size_t used; /* only zeros follow */
} sample_snapshot;

const sample_snapshot *sample_snapshot_get(void);
