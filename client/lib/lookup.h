#pragma once

#include "client/lib/handle.h"

/* Never asks for tuning, whatever the handle's flags. */
int gt_lookup_quietly(gputune_table *table, int64_t value, gputune_config *config);
