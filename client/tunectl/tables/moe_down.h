/* NAME_down.json gives the second product its own configs. Both products run on one sorting of the
 * tokens, so for any batch the two files must give the same BLOCK_SIZE_M. */
#pragma once

#include "client/tunectl/tables/format.h"

/* Moves a winner's parameters for the second product out of `row`, and returns that product's
 * whole row; or NULL if it has none. */
cJSON *gt_moe_split_down(cJSON *row);

/* Makes or rewrites the _down table of each table with measured rows. `shipped` is the folder of
 * the engine's own tables, or NULL. */
void gt_moe_pair_down(gt_outputs *outputs, const char *shipped);
