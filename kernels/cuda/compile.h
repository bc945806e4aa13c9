/* Compiles the embedded device code. Needs no driver. */
#pragma once

#include "kernels/cuda/compiler.h"
#include "schema/failure.h"
#include "schema/fields.h"

typedef struct {
    const char *file; /* such as "kernels/harness/timer.cu" */
    char macros[256]; /* "A=1 B=2" */
} gt_program;

/* The kernels and launch code of the ops, and the code here that they launch through. */
extern const gt_embedded_file gt_kernel_sources[];

/* The kernel hash of the op in `folder`, which ends with a slash. It covers the folder's kernels
 * and launch code, what those include, the code that encodes tensor maps and launches, and the
 * language standard. */
uint64_t gt_kernel_hash(const gt_embedded_file *sources, const char *folder);

/* `cache_dir` may be NULL, missing or read-only. The caller frees the cubin's bytes. */
gt_why gt_compile(const gt_program *program, const char *arch, const char *cache_dir,
                  gt_cubin *cubin, gt_error *error);
