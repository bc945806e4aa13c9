#include "daemon/store/copy.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "daemon/store/db.h"

enum { STEPS_BETWEEN_LOOKS = 10000, BUSY_TIMEOUT_MS = 5000, SPARE_MIB = 32 };

static int should_stop(void *stop)
{
    return atomic_load((atomic_bool *)stop);
}

/* A disk that the copy filled would fail the running jobs. */
static void check_room(gt_store *reader, const char *database)
{
    int64_t pages = gt_db_run(reader, "PRAGMA page_count", "");
    pages -= gt_db_run(reader, "PRAGMA freelist_count", "");
    double wanted_mib =
        (double)(pages * gt_db_run(reader, "PRAGMA page_size", "")) / 0x1p20 + SPARE_MIB;
    struct statvfs disk;
    if (statvfs(database, &disk) != 0)
        return;
    double free_mib = (double)disk.f_bavail * (double)disk.f_frsize / 0x1p20;
    if (free_mib < wanted_mib)
        gt_db_fail(reader, "it needs %.0f MiB beside %s for a while, and %.0f MiB are free",
                   wanted_mib, database, free_mib);
}

bool gt_store_copy(const char *database, const char *path, atomic_bool *stop, gt_error *error)
{
    gt_store *reader = calloc(1, sizeof *reader);
    if (!reader)
        return gt_fail(error, "out of memory");
    if (sqlite3_open_v2(database, &reader->db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
        sqlite3_busy_timeout(reader->db, BUSY_TIMEOUT_MS);
        sqlite3_progress_handler(reader->db, STEPS_BETWEEN_LOOKS, should_stop, stop);
        gt_db_script(reader, "PRAGMA synchronous = OFF"); /* whoever keeps the copy syncs it */
        check_room(reader, database);
        gt_db_run(reader, "VACUUM INTO ?", "s", path);
    } else {
        gt_db_fail(reader, "cannot open database %s: %s", database, sqlite3_errmsg(reader->db));
    }
    bool ok = gt_db_report(reader, error);
    gt_store_close(reader);
    return ok;
}
