/* Backups. */
#pragma once

#include <stdatomic.h>

#include "schema/util/error.h"

/* Writes the database as it is at one instant to `path`, which must not exist. It has a connection
 * of its own, so it may run on any thread while the store is written. It fails once `*stop` is set,
 * and rather than fill the disk. */
bool gt_store_copy(const char *database, const char *path, atomic_bool *stop, gt_error *error);
