/* The shapes or configs of many rows, split into what all share and what varies. */
#pragma once

#include "client/tunectl/view/table.h"
#include "schema/util/json.h"

typedef struct {
    const char *key;
    cJSON *common;  /* name to value */
    cJSON *varying; /* only the names count */
} gt_spread;

/* Looks at the object under `key` in each of `rows`, or at the row itself if `key` is NULL. Rows
 * without one are passed over. The keys of `order`, which may be NULL, come first. An axis
 * that it hides in every row is left out. */
gt_spread gt_spread_of(const cJSON *rows, const char *key, const cJSON *order);
void gt_spread_free(gt_spread *spread);

/* One column, and one cell, for each name that varies. */
void gt_spread_columns(const gt_spread *spread, gt_table *table);
void gt_spread_cells(const gt_spread *spread, const cJSON *row, gt_table *table);

/* "label  a=1 b=x", or nothing if the rows share nothing. */
void gt_spread_print_common(const gt_spread *spread, const gt_screen *screen, const char *label);

/* The row's "a=1 b=x" for the names that vary. The caller frees it. */
char *gt_spread_words(const gt_spread *spread, const cJSON *row);
