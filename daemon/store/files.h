/* What has happened to the files of an open database, and how to get it out of them. */
#pragma once

#include "daemon/store/store.h"

typedef enum {
    GT_FILES_INTACT,
    GT_FILES_DELETED,     /* or moved away: the database, its log or the log's index */
    GT_FILES_REPLACED,    /* another file has the database's name */
    GT_FILES_OVERWRITTEN, /* as by cp, so that what was there is gone */
} gt_files_state;

gt_files_state gt_store_check_files(gt_store *store);

/* After a deletion or replacement: writes all that the store holds to `path`, and goes on with
 * that file. Replaces no file but its own. Outside gt_store_begin. */
bool gt_store_move(gt_store *store, const char *path, gt_error *error);

/* Removes the store's log, which would corrupt another database of the same name. */
void gt_store_remove_log(gt_store *store);

/* Every later write fails with `reason`, and closing writes nothing. */
void gt_store_stop_writing(gt_store *store, const char *reason);
