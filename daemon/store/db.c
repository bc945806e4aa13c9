#include "daemon/store/db.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "schema/fields_json.h"
#include "schema/util/json.h"

static void fail_with_code(gt_store *store, int code)
{
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        store->damaged = true;
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }
    bool detailed = sqlite3_errcode(store->db) == code;
    gt_db_fail(store, "database %s: %s%s", sqlite3_db_filename(store->db, "main"),
               detailed ? sqlite3_errmsg(store->db) : sqlite3_errstr(code),
               store->damaged ? "; it is corrupt, so restore a backup or move it away" : "");
    if (store->damaged && store->on_damage) {
        store->on_damage(store->damage_context, &store->failure);
        store->on_damage = NULL;
    }
}

void gt_store_watch_damage(gt_store *store, gt_damage_fn *notify, void *context)
{
    store->on_damage = notify;
    store->damage_context = context;
}

static sqlite3_stmt *prepare(gt_store *store, const char *sql)
{
    for (int i = 0; i < store->cache_count; i++)
        if (store->cache[i].sql == sql)
            return store->cache[i].statement;
    gt_cached_statement *cache = realloc(store->cache, (store->cache_count + 1) * sizeof *cache);
    if (!cache) {
        fail_with_code(store, SQLITE_NOMEM);
        return NULL;
    }
    store->cache = cache;
    sqlite3_stmt *statement;
    int code = sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    if (code != SQLITE_OK) {
        fail_with_code(store, code);
        return NULL;
    }
    cache[store->cache_count++] = (gt_cached_statement){sql, statement};
    return statement;
}

static int bind_fields(sqlite3_stmt *statement, int index, const gt_fields *fields)
{
    cJSON *json = gt_json_from_fields(fields);
    char *text = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    return text ? sqlite3_bind_text(statement, index, text, -1, cJSON_free) : SQLITE_NOMEM;
}

static int bind(sqlite3_stmt *statement, int index, char type, va_list *arguments)
{
    if (type == 'i')
        return sqlite3_bind_int(statement, index, va_arg(*arguments, int));
    if (type == 'f')
        return bind_fields(statement, index, va_arg(*arguments, const gt_fields *));
    if (type == 'l' || type == 'r') {
        int64_t number = va_arg(*arguments, int64_t);
        if (number || type == 'l')
            return sqlite3_bind_int64(statement, index, number);
    } else if (type == 'd') {
        double number = va_arg(*arguments, double);
        if (number != 0 && isfinite(number))
            return sqlite3_bind_double(statement, index, number);
    } else {
        const char *text = va_arg(*arguments, const char *);
        if (text || type == 's')
            return sqlite3_bind_text(statement, index, text ? text : "", -1, SQLITE_TRANSIENT);
    }
    return sqlite3_bind_null(statement, index);
}

static sqlite3_stmt *start(gt_store *store, const char *sql, const char *types, va_list *arguments)
{
    sqlite3_stmt *statement = store->failed ? NULL : prepare(store, sql);
    for (int i = 0; statement && types[i]; i++) {
        int code = bind(statement, i + 1, types[i], arguments);
        if (code != SQLITE_OK) {
            fail_with_code(store, code);
            return NULL;
        }
    }
    return statement;
}

sqlite3_stmt *gt_db_query(gt_store *store, const char *sql, const char *types, ...)
{
    va_list arguments;
    va_start(arguments, types);
    sqlite3_stmt *statement = start(store, sql, types, &arguments);
    va_end(arguments);
    return statement;
}

bool gt_db_row(gt_store *store, sqlite3_stmt *statement)
{
    int code = store->failed ? SQLITE_DONE : sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return true;
    if (code != SQLITE_DONE)
        fail_with_code(store, code);
    sqlite3_reset(statement);
    return false;
}

int64_t gt_db_run(gt_store *store, const char *sql, const char *types, ...)
{
    va_list arguments;
    va_start(arguments, types);
    sqlite3_stmt *statement = start(store, sql, types, &arguments);
    va_end(arguments);
    int64_t first = 0;
    for (int row = 0; gt_db_row(store, statement); row++)
        if (row == 0)
            first = sqlite3_column_int64(statement, 0);
    return first;
}

void gt_db_script(gt_store *store, const char *sql)
{
    int code = store->failed ? SQLITE_OK : sqlite3_exec(store->db, sql, NULL, NULL, NULL);
    if (code != SQLITE_OK)
        fail_with_code(store, code);
}

const char *gt_db_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

bool gt_db_fields(gt_store *store, sqlite3_stmt *statement, int column, gt_fields *fields)
{
    const char *text = gt_db_text(statement, column);
    gt_error error;
    fields->count = 0;
    cJSON *json = gt_json_parse(text, strlen(text), &error);
    bool ok = json && gt_json_to_fields(json, fields, &error);
    cJSON_Delete(json);
    if (!ok)
        gt_db_fail(store, "database %s holds an unreadable shape or config: %s",
                   sqlite3_db_filename(store->db, "main"), error.message);
    return ok;
}

bool gt_db_report(gt_store *store, gt_error *error)
{
    if (!store->failed)
        return true;
    store->failed = false;
    return gt_fail(error, "%s", store->failure.message);
}

void gt_db_begin(gt_store *store)
{
    if (store->refusal.message[0])
        gt_db_fail(store, "%s", store->refusal.message);
    if (store->damaged)
        fail_with_code(store, SQLITE_CORRUPT);
    /* After a full disk SQLite may roll back by itself. Later writes must not commit alone. */
    if (store->depth > 0 && sqlite3_get_autocommit(store->db))
        gt_db_fail(store, "an earlier write of this transaction failed");
    gt_db_run(store, store->depth++ ? "SAVEPOINT nested" : "BEGIN IMMEDIATE", "");
}

bool gt_db_commit(gt_store *store, gt_error *error)
{
    bool nested = --store->depth > 0;
    gt_db_run(store, nested ? "RELEASE nested" : "COMMIT", "");
    if (store->failed && !sqlite3_get_autocommit(store->db)) {
        const char *undo = nested ? "ROLLBACK TO nested; RELEASE nested" : "ROLLBACK";
        sqlite3_exec(store->db, undo, NULL, NULL, NULL);
    }
    return gt_db_report(store, error);
}

void gt_db_begin_unsynced(gt_store *store)
{
    if (store->depth == 0)
        gt_db_script(store, "PRAGMA synchronous = NORMAL");
    gt_db_begin(store);
}

bool gt_db_commit_unsynced(gt_store *store, gt_error *error)
{
    bool ok = gt_db_commit(store, error);
    if (store->depth == 0)
        gt_db_script(store, "PRAGMA synchronous = FULL");
    return gt_db_report(store, error) && ok;
}

void gt_db_next_generation(gt_store *store)
{
    gt_db_run(store, "UPDATE counters SET generation = generation + 1", "");
}

bool gt_store_begin(gt_store *store, gt_error *error)
{
    gt_db_begin(store);
    return !store->failed || gt_db_commit(store, error);
}

bool gt_store_end(gt_store *store, bool keep, gt_error *error)
{
    if (store->depth == 0)
        return keep && gt_fail(error, "no transaction is open");
    if (!keep)
        gt_db_fail(store, "undone");
    return gt_db_commit(store, keep ? error : NULL);
}
