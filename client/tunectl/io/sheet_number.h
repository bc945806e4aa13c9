/* Whole numbers as spreadsheets write them: 4096.0, 4096,00, "4,096", 4 096, 4.096E+03. */
#pragma once

#include "client/tunectl/io/csv.h"
#include "schema/util/error.h"

/* Rewrites `cell` as plain digits if it is such a number, and leaves other text alone. Fails if
 * it is a fraction, or could be read in two ways. `decimal_point` says that the file's delimiter
 * rules out decimal commas. */
bool gt_sheet_number(char cell[GT_CSV_CELL_SIZE], bool decimal_point, gt_error *error);
