/* Facts about files that the daemon keeps open or depends on. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Names a file for as long as it is open. {0} is none. */
typedef struct {
    dev_t device;
    ino_t inode;
} gt_file_id;

gt_file_id gt_file_id_at(const char *path);
/* Whether `path` still leads to that file. */
bool gt_file_is_at(gt_file_id file, const char *path);

bool gt_on_network_filesystem(const char *path);
