/* What could leave an engine slower with an exported table than without it. These work on planned
 * outputs, whose side rows say where each row is from. */
#pragma once

#include "client/tunectl/tables/format.h"

/* What tells two rows of one name apart, or NULL: the member "target", or an axis. */
const char *gt_moe_difference(const cJSON *a, const cJSON *b);

/* Fails if `old_side`, the side rows of the file that is there, are another model's. */
bool gt_moe_may_replace(const cJSON *old_side, const gt_output *output, gt_error *error);

/* Whether gputune measured the row, on this node or another. */
bool gt_moe_row_measured(const cJSON *side_row);

/* Fills in the engine's own rows beyond the table's last, or with `all` wherever it has none. */
void gt_moe_keep_shipped(gt_output *output, const cJSON *shipped, bool all);

/* The counts of `sweep` whose nearest row is more than `factor` away. The caller frees them. */
char *gt_moe_far_counts(const gt_output *output, const cJSON *sweep, int factor);

/* Warns of stale rows. Refuses those that another Triton than SGLang's folder names has tuned. */
void gt_moe_check_age(gt_output *output, const gt_engine *engine, int64_t triton, bool force);

/* Warns of the engine's files that the outputs hide. `shipped` is their folder, or NULL. */
void gt_moe_check_hidden(gt_outputs *outputs, const gt_engine *engine, const char *shipped);
