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
} gt_seats;

/* Raises the limit on descriptors to fit `wanted` connections, or else settles for fewer. */
void gt_seats_open(gt_seats *seats, int wanted);

/* The caller's account, which lives until its last seat is left. NULL if there is no seat. */
gt_account *gt_seats_take(gt_seats *seats, const gt_caller *caller, gt_error *error);
void gt_seats_leave(gt_seats *seats, gt_account *account);
