/* A file that takes its name, and replaces what had it, only once it is whole and on the disk. */
#pragma once

#include <stddef.h>

#include "schema/util/error.h"

typedef struct {
    const char *path;
    int descriptor;
    char *name; /* NULL while it has none, so that a kill leaves nothing behind */
} gt_draft;

/* Removes the drafts that killed programs have left beside `path`. gt_draft_open does it too. */
void gt_draft_remove_abandoned(const char *path);

/* Keeps `path`. If this succeeds, end with gt_draft_close. */
bool gt_draft_open(gt_draft *draft, const char *path, gt_error *error);
bool gt_draft_write(gt_draft *draft, const void *bytes, size_t count, gt_error *error);
bool gt_draft_commit(gt_draft *draft, gt_error *error);
/* Discards it, unless it was committed. */
void gt_draft_close(gt_draft *draft);
