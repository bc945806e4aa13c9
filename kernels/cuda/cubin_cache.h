/* Compiled kernels on disk, shared between processes. Any failure is only a miss. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *bytes;
    size_t size;
} gt_cubin;

bool gt_cubin_cache_read(const char *folder, uint64_t key, gt_cubin *cubin);
void gt_cubin_cache_write(const char *folder, uint64_t key, const gt_cubin *cubin);
