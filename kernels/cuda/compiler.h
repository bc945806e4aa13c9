/* NVRTC, through a cache on disk. Built-in ops and users' kernels both come here. Needs no driver.
 */
#pragma once

#include <nvrtc.h>

#include "kernels/cuda/cubin_cache.h"
#include "schema/util/embedded.h"

enum { GT_MAX_OPTIONS = 256 };

/* {0} is empty. */
typedef struct {
    char *items[GT_MAX_OPTIONS];
    int count;
    bool out_of_memory;
} gt_compiler_options;

/* Adds those that every compilation has. */
void gt_compiler_options_start(gt_compiler_options *options, const char *arch);
__attribute__((format(printf, 2, 3))) void gt_compiler_options_add(gt_compiler_options *options,
                                                                   const char *format, ...);
/* Lets the source include the toolkit's headers, if they can be found. */
void gt_compiler_options_add_toolkit(gt_compiler_options *options);
void gt_compiler_options_free(gt_compiler_options *options);

/* A translation unit. */
typedef struct {
    gt_embedded_file main;
    const gt_embedded_file *headers;
    int header_count;
    uint64_t text_hash; /* covers main and the headers */
    const gt_compiler_options *options;
    /* Optional, in C++. Its mangled name then follows the cubin, between two NULs. */
    const char *entry;
} gt_unit;

/* Such as 13.0. */
void gt_compiler_version(int *major, int *minor);

/* Equal for units that give the same code. Reads neither main nor the headers. */
uint64_t gt_compiler_key(const gt_unit *unit);

/* `cache_dir` may be NULL, missing or read-only. The caller frees the cubin's bytes and the log.
 * A failure leaves no cubin, and a hit in the cache no log. */
nvrtcResult gt_compiler_run(const gt_unit *unit, const char *cache_dir, gt_cubin *cubin,
                            char **log);
