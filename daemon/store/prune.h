/* Forgetting old trials and jobs. Winners, duels, imports and bench timings are never removed. */
#pragma once

#include "daemon/store/store.h"

typedef struct {
    int64_t trials;
    int64_t jobs;
} gt_keep;

/* Removes one small batch of what is older than the newest `keep`, and says whether to call again.
 * Spares pending jobs with their trials, and jobs that ended within the hour. */
bool gt_store_prune(gt_store *store, gt_keep keep, bool *more, gt_error *error);
