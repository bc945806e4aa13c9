#include <string.h>

#include "kernels/ops/cpu_gemm/gemm.h"
#include "schema/util/embedded.h"
#include "schema/util/text.h"

extern const gt_embedded_file gt_cpu_gemm_sources[];

uint64_t gt_cpu_gemm_hash(const gt_cpu_tiles *tiles)
{
    uint64_t hash = gt_hash(GT_HASH_START, GT_OUTER_FLAGS, sizeof GT_OUTER_FLAGS);
    for (const gt_embedded_file *file = gt_cpu_gemm_sources; file->name; file++)
        hash = gt_hash(hash, file->text, strlen(file->text) + 1);
    return gt_hash(hash, tiles->name, strlen(tiles->name));
}
