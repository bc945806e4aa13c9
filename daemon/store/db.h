/* SQLite for the rest of daemon/store.
 *
 * Failure is sticky: after the first one, queries do nothing and find nothing, until gt_db_report
 * hands the message to the caller. So a function runs its statements and checks once. */
#pragma once

#include <sqlite3.h>

#include "daemon/base/files.h"
#include "daemon/store/store.h"

#define GT_SQL_NOW "round((julianday('now') - 2440587.5) * 86400, 3)"
#define GT_SQL_GENERATION "(SELECT generation FROM counters)"
/* A winner's `checked_kernel` after a failed check: this, then the hash. No runner has such a
 * hash, so no later hello lifts the mark. */
#define GT_SQL_FAILED_CHECK "'(failed check)'"

typedef struct {
    const char *sql;
    sqlite3_stmt *statement;
} gt_cached_statement;

enum { GT_DB_FILES = 3 }; /* the database, its log, and the log's index */

struct gt_store {
    sqlite3 *db;
    gt_cached_statement *cache;
    int cache_count;
    int depth; /* of gt_store_begin */
    bool failed;
    bool damaged; /* corruption was seen, so nothing more is written */
    gt_damage_fn *on_damage;
    void *damage_context;
    gt_error failure;
    gt_error refusal; /* why nothing more may be written, or "" */
    gt_file_id files[GT_DB_FILES];
};

/* Fills in `files`, once the log exists. */
void gt_db_note_files(gt_store *store);

/* Prepares `sql`, a string constant, and binds one argument for each letter of `types`:
 *   i int        l int64_t    r int64_t, 0 as NULL    d double, 0 as NULL
 *   s string     n string, NULL as NULL               f const gt_fields *, as JSON
 * Read it with gt_db_row. If you stop before the last row, call sqlite3_reset. */
sqlite3_stmt *gt_db_query(gt_store *store, const char *sql, const char *types, ...);
bool gt_db_row(gt_store *store, sqlite3_stmt *statement);
/* Runs a statement to its end. Returns the first column of its first row, or 0. */
int64_t gt_db_run(gt_store *store, const char *sql, const char *types, ...);
/* Runs any text, without caching it. */
void gt_db_script(gt_store *store, const char *sql);

/* "" for NULL. */
const char *gt_db_text(sqlite3_stmt *statement, int column);
bool gt_db_fields(gt_store *store, sqlite3_stmt *statement, int column, gt_fields *fields);

#define gt_db_fail(store, ...)                                                                     \
    ((store)->failed                                                                               \
         ? (void)0                                                                                 \
         : (void)(gt_error_set(&(store)->failure, __VA_ARGS__), (store)->failed = true))

/* Ends a public call: false if anything failed since the last report. */
bool gt_db_report(gt_store *store, gt_error *error);

/* A transaction, or a savepoint inside one. gt_db_commit undoes it after a failure, and reports. */
void gt_db_begin(gt_store *store);
bool gt_db_commit(gt_store *store, gt_error *error);

/* The same pair for writes that are not worth a sync each. They survive kill -9 at once, and a
 * power cut after the next full commit. */
void gt_db_begin_unsynced(gt_store *store);
bool gt_db_commit_unsynced(gt_store *store, gt_error *error);

/* Starts a generation, in a transaction that changes what lookups see. */
void gt_db_next_generation(gt_store *store);
