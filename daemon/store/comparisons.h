/* The results of `tunectl compare`. */
#pragma once

#include <sys/types.h>

#include "daemon/store/store.h"

enum { GT_COMPARISONS_PER_USER = 1000 };

/* Also drops the user's oldest beyond that number. */
bool gt_store_add_comparison(gt_store *store, uid_t owner, const char *target, const char *result,
                             int64_t *id, gt_error *error);
