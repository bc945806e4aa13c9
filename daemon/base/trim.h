/* Keeps a folder to a size by removing what was used longest ago. Blocks, and follows no link. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef struct {
    int64_t max_bytes;
    time_t spare_since; /* what was used at or after this time stays; 0 for no such time */
    bool (*spare)(void *context, const char *name); /* optional */
    void *context;
    atomic_bool *stop; /* ends the work early */
} gt_trim;

/* A subfolder with no folders in it is one entry, and goes as a whole. */
void gt_trim_folder(const char *folder, const gt_trim *trim);
