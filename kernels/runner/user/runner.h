/* The CUDA runner's two ways into a user's kernel. Both return an exit status. */
#pragma once

#include <stdbool.h>

/* Whether the working folder has a manifest other than that of a built-in op. */
bool gt_user_op_here(void);

/* Speaks the runner protocol for the op in the working folder. `cache_dir` may be NULL. */
int gt_user_serve(const char *cache_dir);

/* For `tunectl ops --check`: works out and compiles the default for a shape, without a GPU. Prints
 * what is wrong, and the compiler's warnings, and after a pass "kernel=HASH". 2 means that the op
 * is at fault. */
int gt_user_check(const char *folder, const char *arch, const char *shape_text);
