#include "daemon/report/rows.h"

#include "daemon/base/json_out.h"

static void put_column(cJSON *object, sqlite3_stmt *row, int column, char type)
{
    const char *name = sqlite3_column_name(row, column);
    if (type == 'b') {
        cJSON_AddBoolToObject(object, name, sqlite3_column_int(row, column));
    } else if (sqlite3_column_type(row, column) == SQLITE_NULL) {
        cJSON_AddNullToObject(object, name);
    } else if (type == 'i') {
        gt_put_int(object, name, sqlite3_column_int64(row, column));
    } else if (type == 'd') {
        gt_put_positive(object, name, sqlite3_column_double(row, column));
    } else if (type == 't') {
        gt_put_time(object, name, sqlite3_column_double(row, column));
    } else if (type == 'j') {
        cJSON *value = gt_parse_stored(gt_db_text(row, column));
        cJSON_AddItemToObject(object, name, value ? value : cJSON_CreateNull());
    } else {
        gt_put_text(object, name, gt_db_text(row, column));
    }
}

cJSON *gt_row_to_json(sqlite3_stmt *row, const char *types)
{
    cJSON *object = cJSON_CreateObject();
    for (int column = 0; types[column]; column++)
        put_column(object, row, column, types[column]);
    return object;
}

cJSON *gt_rows_to_json(gt_store *store, sqlite3_stmt *rows, const char *types)
{
    cJSON *array = cJSON_CreateArray();
    while (gt_db_row(store, rows))
        cJSON_AddItemToArray(array, gt_row_to_json(rows, types));
    return array;
}
