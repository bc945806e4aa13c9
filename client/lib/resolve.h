/* From what a caller bound to a table in the snapshot. Takes no lock and allocates nothing. */
#pragma once

#include "client/lib/handle.h"

/* A widening gives an axis whose default fits all that default, in place of its bound value. */
typedef struct {
    int wanted;   /* how many to make, in the axes' order */
    int possible; /* set by gt_resolve */
} gt_widenings;

/* The offset of the table's version for this reading, or 0 and the cause (`why` may be NULL). */
uint32_t gt_resolve(const gputune_table *table, const gt_reading *reading, gt_widenings *widenings,
                    gt_error *why);
