/* The two halves of gputune_lookup. */
#pragma once

#include "client/lib/handle.h"

/* Never asks for tuning, whatever the handle's flags. */
int gt_lookup_quietly(gputune_table *table, int64_t value, gputune_config *config);
/* For a handle with flags. */
int gt_lookup_and_ask(gputune_table *table, int64_t value, gputune_config *config);
