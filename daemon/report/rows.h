/* Query results as JSON objects, whose members are named as the columns. `types` has a letter for
 * each column, and those after the last letter are left out:
 *   i integer    d figure    b boolean    s text    t time of day    j stored JSON */
#pragma once

#include <cJSON.h>

#include "daemon/store/db.h"

cJSON *gt_row_to_json(sqlite3_stmt *row, const char *types);
cJSON *gt_rows_to_json(gt_store *store, sqlite3_stmt *rows, const char *types);
