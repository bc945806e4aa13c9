/* The file under a snapshot: made beside its place, then renamed in. Never truncated. */
#pragma once

#include "daemon/store/image.h"

/* {0} is no file. */
typedef struct {
    int fd;
    gt_image image;
} gt_snapshot_file;

/* An empty snapshot that readers of `path` do not see yet. Its disk space is reserved, so that
 * writing to it cannot fail later. */
bool gt_snapshot_file_create(const char *path, size_t size, gt_snapshot_file *file,
                             gt_error *error);
/* Closes and removes a file that was never installed. */
void gt_snapshot_file_discard(const char *path, gt_snapshot_file *file);

/* Puts `file` at `path`, and tells the readers of what was there and of `previous`. */
bool gt_snapshot_file_install(const char *path, const gt_snapshot_file *file,
                              const gt_snapshot_file *previous, gt_error *error);

/* Whether readers of `path` get this file, and nobody has spoiled it. */
bool gt_snapshot_file_in_place(const char *path, const gt_snapshot_file *file);
/* Of the snapshot that lies at `path`; 0 if none does. */
uint64_t gt_snapshot_file_generation(const char *path);
void gt_snapshot_file_close(gt_snapshot_file *file);
