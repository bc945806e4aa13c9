#pragma once

#include "client/lib/handle.h"

/* After a lookup that gave `code` and `config`: asks the daemon, if the handle's flags say so. */
void gt_ask_for_tuning(gputune_table *table, int64_t value, int code, const gputune_config *config);
