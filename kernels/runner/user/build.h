/* Compiles a user's kernel with NVRTC, through the cache on disk. Needs no driver. */
#pragma once

#include "kernels/cuda/cubin_cache.h"
#include "kernels/runner/user/op.h"

typedef struct {
    const gt_user_op *user;
    const gt_user_program *program;
    const gt_scope *scope;
    const char *arch;
    const char *cache_dir; /* may be NULL */
} gt_build;

typedef struct {
    gt_cubin cubin;     /* followed by the entry's mangled name, between two NULs */
    const char *symbol; /* that name */
    char *log;          /* all that the compiler said about the source, or NULL */
} gt_built;

/* Equal for builds that give the same code. */
uint64_t gt_build_key(const gt_build *build);

/* Free the result in any case. A message holds the log from its first error on. */
gt_why gt_build_run(const gt_build *build, gt_built *built, gt_error *error);
void gt_built_free(gt_built *built);
