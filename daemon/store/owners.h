/* Whose jobs are whose. An owner is a uid. */
#pragma once

#include "daemon/store/store.h"

enum { GT_NO_OWNER = -1 }; /* the daemon itself */

typedef struct {
    int64_t jobs;
    int64_t shapes;
} gt_backlog;

bool gt_store_own_job(gt_store *store, int64_t job, int64_t owner, int shapes, gt_error *error);
/* Notes that `requester` needs the job too. */
bool gt_store_join_job(gt_store *store, int64_t job, int64_t requester, gt_error *error);
/* Whether the job is the owner's, and nobody else has joined it. */
bool gt_store_owns_alone(gt_store *store, int64_t job, int64_t owner, bool *alone, gt_error *error);
/* The owner's pending jobs. */
bool gt_store_backlog(gt_store *store, int64_t owner, gt_backlog *backlog, gt_error *error);
