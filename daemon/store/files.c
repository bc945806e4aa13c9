#include "daemon/store/files.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/store/db.h"

enum { DATABASE, LOG, LOG_INDEX };
/* In SQLite's header, the "write version" is 2 in WAL mode. A backup has 1. */
enum { WRITE_VERSION_OFFSET = 18, WRITE_VERSION_WAL = 2 };

static const char *const SUFFIXES[GT_DB_FILES] = {"", "-wal", "-shm"};

static const char *file_path(const gt_store *store, int file, char out[PATH_MAX])
{
    snprintf(out, PATH_MAX, "%s%s", sqlite3_db_filename(store->db, "main"), SUFFIXES[file]);
    return out;
}

void gt_db_note_files(gt_store *store)
{
    char path[PATH_MAX];
    for (int file = 0; file < GT_DB_FILES; file++)
        store->files[file] = gt_file_id_at(file_path(store, file, path));
}

static bool in_place(const gt_store *store, int file)
{
    char path[PATH_MAX];
    return gt_file_is_at(store->files[file], file_path(store, file, path));
}

/* Through SQLite's own descriptor, since closing another would drop its locks. */
static bool overwritten(const gt_store *store)
{
    sqlite3_file *file = NULL;
    unsigned char version = WRITE_VERSION_WAL;
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    file->pMethods->xRead(file, &version, 1, WRITE_VERSION_OFFSET);
    return version != WRITE_VERSION_WAL;
}

gt_files_state gt_store_check_files(gt_store *store)
{
    char path[PATH_MAX];
    if (!in_place(store, DATABASE))
        return access(file_path(store, DATABASE, path), F_OK) == 0 ? GT_FILES_REPLACED
                                                                   : GT_FILES_DELETED;
    if (overwritten(store))
        return GT_FILES_OVERWRITTEN;
    return in_place(store, LOG) && in_place(store, LOG_INDEX) ? GT_FILES_INTACT : GT_FILES_DELETED;
}

void gt_store_remove_log(gt_store *store)
{
    char path[PATH_MAX];
    for (int file = LOG; file <= LOG_INDEX; file++)
        if (in_place(store, file))
            unlink(file_path(store, file, path));
}

static bool install(gt_store *store, const char *draft, const char *path, gt_error *error)
{
    gt_store_remove_log(store);
    int status =
        gt_file_is_at(store->files[DATABASE], path) ? rename(draft, path) : link(draft, path);
    return status == 0 || gt_fail(error, "cannot write %s: %s", path, strerror(errno));
}

bool gt_store_move(gt_store *store, const char *path, gt_error *error)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.new", path);
    unlink(draft);
    gt_db_run(store, "VACUUM INTO ?", "s", draft);
    bool written = gt_db_report(store, error) && install(store, draft, path, error);
    unlink(draft);
    gt_store *other = written ? gt_store_open(path, error) : NULL;
    if (!other)
        return false;
    /* Callers keep their pointer, so the two connections change places. */
    gt_store old = *store;
    gt_store_watch_damage(other, old.on_damage, old.damage_context);
    *store = *other;
    *other = old;
    gt_store_stop_writing(other, "");
    gt_store_close(other);
    return true;
}

void gt_store_stop_writing(gt_store *store, const char *reason)
{
    gt_error_set(&store->refusal, "%s", reason);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}
