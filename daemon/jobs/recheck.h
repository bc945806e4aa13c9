/* Jobs that check winners again and duel them with the default. Made on the store's thread, and
 * then given to gt_queue_adopt. */
#pragma once

#include "daemon/jobs/intake.h"

typedef struct {
    const gt_entry *entry;
    gt_intake intake;
    int shape_count;
} gt_recheck;

/* {0} is none. */
typedef struct {
    gt_recheck *items;
    int count;
    int unfit; /* winners passed over, as this node or the manifest no longer takes their shapes */
} gt_rechecks;

/* Every measured or pinned winner of the op, on each kind of device that this node has.
 * `caller` is as in gt_job_options. */
bool gt_recheck_all(gt_node *node, const gt_entry *entry, bool share, const gt_caller *caller,
                    gt_rechecks *made, gt_error *error);

/* Those that are stale or withheld, unless a pending job has their shape or they have failed
 * `check` under this kernel. Nobody waits for this, so a failure is only logged. A private daemon
 * would not live to run them, and makes none. */
void gt_recheck_flagged(gt_node *node, const gt_entry *entry, bool share, gt_rechecks *made);

/* At start: the flagged winners of every op, and all of an op whose runner or driver is new. */
void gt_recheck_at_start(gt_node *node, gt_rechecks *made);

void gt_rechecks_free(gt_rechecks *made);
