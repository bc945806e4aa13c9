/* Who may have one more connection, and how much memory each user's connections hold. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#include "daemon/base/callers.h"

typedef struct gt_account {
    LIST_ENTRY(gt_account) link;
    uid_t uid;
    int connections;
    size_t held_bytes;
} gt_account;

typedef struct {
    LIST_HEAD(, gt_account) accounts;
    int taken;
    int limit;
} gt_admission;

/* Raises the limit on descriptors to fit `wanted` connections, or else settles for fewer. */
void gt_admission_open(gt_admission *admission, int wanted);

/* The caller's account, which lives until its last connection ends. NULL if it is refused. */
gt_account *gt_admission_admit(gt_admission *admission, const gt_caller *caller, gt_error *error);
void gt_admission_release(gt_admission *admission, gt_account *account);
