/* Opening: decides whether the file is ours before anything is written, then migrates it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/store/db.h"
#include "schema/util/embedded.h"

enum {
    APPLICATION_ID = 0x4754554e, /* "GTUN" */
    BUSY_TIMEOUT_MS = 5000,
    FULL_CHECK_BYTES = 8 << 20,
};

extern const gt_embedded_file gt_migrations[];

static int latest_version(void)
{
    int count = 0;
    while (gt_migrations[count].name)
        count++;
    return count;
}

static void report_damage(gt_store *store, sqlite3_stmt *check, const char *path)
{
    while (gt_db_row(store, check))
        if (strcmp(gt_db_text(check, 0), "ok") != 0)
            gt_db_fail(store, "database %s is corrupt, so restore a backup or move it away", path);
}

/* A large file is checked without its record of the past, so that start-up does not grow with it.
 */
static void check_integrity(gt_store *store, const char *path)
{
    int64_t bytes =
        gt_db_run(store, "PRAGMA page_count", "") * gt_db_run(store, "PRAGMA page_size", "");
    const char *sql =
        bytes <= FULL_CHECK_BYTES
            ? "PRAGMA quick_check(1)"
            : "SELECT c.quick_check FROM sqlite_schema t, pragma_quick_check(t.name) c"
              " WHERE t.type = 'table' AND t.name NOT IN"
              " ('trials', 'duels', 'configs', 'jobs', 'job_results', 'timings', 'former_winners',"
              " 'winner_changes')";
    report_damage(store, gt_db_query(store, sql, ""), path);
}

/* Only reads. Returns the file's schema version, 0 if it is empty. */
static int inspect(gt_store *store, const char *path)
{
    int64_t application = gt_db_run(store, "PRAGMA application_id", "");
    int64_t version = gt_db_run(store, "PRAGMA user_version", "");
    if (application == APPLICATION_ID && version > latest_version())
        gt_db_fail(store,
                   "database %s is from a newer gputune (schema version %lld; this one reads up "
                   "to %d), so upgrade gputune or use another state folder",
                   path, (long long)version, latest_version());
    int64_t objects = gt_db_run(store, "SELECT count(*) FROM sqlite_schema", "");
    if (application == 0 && version == 0 && objects == 0)
        return 0;
    if (application != APPLICATION_ID || version < 1)
        gt_db_fail(store,
                   "%s is not a gputune database, so move it away or use another state folder",
                   path);
    check_integrity(store, path);
    return (int)version;
}

static bool migrate(gt_store *store, int version, gt_error *error)
{
    if (version == latest_version())
        return gt_db_report(store, error);
    gt_db_begin(store);
    for (; gt_migrations[version].name; version++)
        gt_db_script(store, gt_migrations[version].text);
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, version);
    gt_db_script(store, stamp);
    return gt_db_commit(store, error);
}

static bool set_up(gt_store *store, const char *path, gt_error *error)
{
    /* Closing would fold a left-over log into the file, even one that we refuse. */
    const char *log = sqlite3_filename_wal(sqlite3_db_filename(store->db, "main"));
    int has_log = log && access(log, F_OK) == 0;
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log, NULL);
    sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
    int version = inspect(store, path);
    if (sqlite3_db_readonly(store->db, "main"))
        gt_db_fail(store, "database %s is read-only: this user must be able to write it", path);
    if (!gt_db_report(store, error)) {
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log, NULL);
        return false;
    }
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    gt_db_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                        "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216");
    gt_db_run(store, "PRAGMA user_version", ""); /* a read opens the log */
    gt_db_note_files(store);
    return migrate(store, version, error);
}

static gt_store *connect_to(const char *path, int flags, gt_error *error)
{
    gt_store *store = calloc(1, sizeof *store);
    if (!store) {
        gt_error_set(error, "out of memory");
        return NULL;
    }
    if (sqlite3_open_v2(path, &store->db, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK)
        return store;
    int cause = store->db ? sqlite3_system_errno(store->db) : 0;
    gt_error_set(error, "cannot open database %s: %s", path,
                 cause ? strerror(cause) : sqlite3_errmsg(store->db));
    gt_store_close(store);
    return NULL;
}

gt_store *gt_store_open(const char *path, gt_error *error)
{
    gt_store *store = connect_to(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, error);
    if (!store || set_up(store, path, error))
        return store;
    gt_store_close(store);
    return NULL;
}

gt_store *gt_store_open_reader(const char *path, gt_error *error)
{
    gt_store *store = connect_to(path, SQLITE_OPEN_READONLY, error);
    if (!store)
        return NULL;
    sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
    gt_db_script(store, "PRAGMA temp_store = MEMORY; BEGIN");
    return store;
}

bool gt_store_renew_reader(gt_store *store, gt_error *error)
{
    gt_db_script(store, "COMMIT; BEGIN");
    return gt_db_report(store, error);
}

void gt_store_close(gt_store *store)
{
    if (!store)
        return;
    for (int i = 0; i < store->cache_count; i++)
        sqlite3_finalize(store->cache[i].statement);
    free(store->cache);
    sqlite3_close(store->db);
    free(store);
}
