/* The copies of the database that clients are fetching. Used on the loop. */
#pragma once

#include <stdatomic.h>

#include "daemon/queue/node.h"

enum { GT_MAX_BACKUPS = 4 };

/* {0} is none. */
typedef struct {
    struct gt_backup *slots[GT_MAX_BACKUPS];
    atomic_bool stopping;
} gt_backups;

/* At start: removes what a daemon that was killed while copying has left. */
void gt_backups_clean(const gt_node *node);
void gt_backups_stop(gt_backups *backups);
