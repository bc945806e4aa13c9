/* From what a caller bound to a table in the snapshot. Takes no lock and allocates nothing. */
#pragma once

#include "client/lib/handle.h"

/* The offset of the table's version for this reading, or 0 and the cause (`why` may be NULL). */
uint32_t gt_resolve(const gputune_table *table, const gt_reading *reading, gt_error *why);
