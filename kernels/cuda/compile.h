/* Compiles the embedded device code with NVRTC, through a cache on disk. Needs no driver. */
#pragma once

#include <nvrtc.h>

#include "kernels/cuda/cubin_cache.h"
#include "schema/failure.h"
#include "schema/fields.h"

typedef struct {
    const char *file; /* such as "kernels/ops/fused_moe/product_mma.cu" */
    char macros[256]; /* "A=1 B=2" */
} gt_program;

/* Covers all that decides what the folder's kernels do: its files, launch code included, the
 * shared headers and the compiler's flags. `folder` ends with a slash. */
uint64_t gt_sources_hash(const char *folder);

/* Such as 13.0. */
void gt_compiler_version(int *major, int *minor);

/* `cache_dir` may be NULL, missing or read-only. The caller frees the cubin's bytes. */
gt_why gt_compile(const gt_program *program, const char *arch, const char *cache_dir,
                  gt_cubin *cubin, gt_error *error);

/* What NVRTC made of a unit. The caller frees both; the log may be NULL. */
nvrtcResult gt_nvrtc_cubin(nvrtcProgram unit, gt_cubin *cubin);
char *gt_nvrtc_log(nvrtcProgram unit);
