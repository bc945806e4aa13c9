#include "daemon/store/uploads.h"

#include <string.h>

#include "daemon/store/db.h"
#include "schema/util/text.h"

static void drop_expired(gt_store *store)
{
    gt_db_run(store,
              "DELETE FROM upload_parts WHERE upload IN"
              " (SELECT upload FROM upload_parts WHERE at < " GT_SQL_NOW " - ?)",
              "i", GT_UPLOAD_LIFE_S);
}

bool gt_store_find_upload(gt_store *store, const char *upload, bool *known, gt_error *error)
{
    drop_expired(store);
    *known = gt_db_run(store, "SELECT count(*) FROM upload_parts WHERE upload = ?", "s", upload);
    return gt_db_report(store, error);
}

bool gt_store_add_part(gt_store *store, char upload[GT_UPLOAD_ID_SIZE], const char *rows,
                       gt_error *error)
{
    gt_db_begin(store);
    if (!*upload) {
        drop_expired(store);
        sqlite3_stmt *id = gt_db_query(store, "SELECT lower(hex(randomblob(16)))", "");
        while (gt_db_row(store, id))
            gt_copy(upload, GT_UPLOAD_ID_SIZE, gt_db_text(id, 0));
    }
    int64_t bytes = (int64_t)strlen(rows);
    if (gt_db_run(store, "SELECT sum(bytes) FROM upload_parts", "") + bytes >
        (int64_t)GT_UPLOADS_MAX_MIB << 20)
        gt_db_fail(store, "unfinished imports may hold %d MiB together; split the file",
                   GT_UPLOADS_MAX_MIB);
    gt_db_run(store,
              "INSERT INTO upload_parts (upload, at, bytes, rows) VALUES (?, " GT_SQL_NOW ", ?, ?)",
              "sls", upload, bytes, rows);
    return gt_db_commit(store, error);
}

bool gt_store_count_upload_rows(gt_store *store, const char *upload, int64_t *count,
                                gt_error *error)
{
    *count =
        gt_db_run(store, "SELECT sum(json_array_length(rows)) FROM upload_parts WHERE upload = ?",
                  "s", upload);
    return gt_db_report(store, error);
}

bool gt_store_parts(gt_store *store, const char *upload, gt_part_visitor *visit, void *context,
                    gt_error *error)
{
    sqlite3_stmt *part = gt_db_query(
        store, "SELECT rows FROM upload_parts WHERE upload = ? ORDER BY id", "s", upload);
    bool wanted = true;
    while (wanted && gt_db_row(store, part))
        wanted = visit(context, gt_db_text(part, 0));
    sqlite3_reset(part);
    return gt_db_report(store, error) && wanted;
}

bool gt_store_drop_upload(gt_store *store, const char *upload, gt_error *error)
{
    gt_db_run(store, "DELETE FROM upload_parts WHERE upload = ?", "s", upload);
    return gt_db_report(store, error);
}
