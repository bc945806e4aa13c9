/* What embedded source files include, and hashes of them that no file's place or name affects. */
#pragma once

#include <stdint.h>

#include "schema/util/embedded.h"

enum { GT_MAX_INCLUDED = 128 };

typedef struct {
    gt_embedded_file files[GT_MAX_INCLUDED];
    int count;
} gt_included;

/* The file of that name first, then those of `files` that it includes at any depth, in any #if
 * branch. Empty if there is no such file. */
void gt_included_find(const gt_embedded_file *files, const char *name, gt_included *included);
uint64_t gt_included_hash(const gt_included *included);

/* Covers each .c and .cu file directly in the folder, with what it includes. `folder` ends with a
 * slash. */
uint64_t gt_folder_hash(const gt_embedded_file *files, const char *folder);
